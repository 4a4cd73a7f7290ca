import pytest

from tidegate import ModelFileError, ToolError, UnsupportedError, readers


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


def test_a_missing_extra_is_named_with_its_command():
    with pytest.raises(ToolError, match=r'needs absent_module.*pip install "\.\[keras\]"'):
        readers.require("absent_module", "keras", "reading a .keras file")
