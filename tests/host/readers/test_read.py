import pytest

from tidegate import ModelFileError, UnsupportedError, readers


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("model.pt", UnsupportedError, "tidegate.torch.accelerate"),
        ("model.safetensors", UnsupportedError, "tidegate.torch.accelerate"),
        ("model.txt", ModelFileError, "expected a model file ending in .onnx"),
        ("model.ONNX", ModelFileError, "the file is empty"),
    ],
)
def test_files_that_are_not_read(tmp_path, name, error, message):
    (tmp_path / name).touch()
    with pytest.raises(error, match=message):
        readers.read(tmp_path / name)


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(ModelFileError, match="no such file"):
        readers.read(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").mkdir()
    with pytest.raises(ModelFileError, match="not a file"):
        readers.read(tmp_path / "model.onnx")
