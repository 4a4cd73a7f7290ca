"""Files that are damaged, unsupported or absurd each give one clear line."""

import onnx
import pytest

from support import fuzz
from support.golden import FILES
from support.onnx_models import build, check, noise, save
from support.onnx_texts import BRANCHES, CELL, CONSTANTS, LOOP, LSTM_CELL
from tidegate import ModelFileError, UnsupportedError, readers

WEIGHTS = {"W": (1, 16, 3), "R": (1, 16, 4)}
MODEL = "(float[T, N, 3] x) => (y) { y = LSTM<hidden_size=4>(x, W, R) }"


@pytest.mark.parametrize(
    "data",
    [
        b"hello, world\n",
        b"PK\x03\x04" + bytes(60),
        b"\x08\x08",
        build(MODEL, **WEIGHTS).SerializeToString()[:300],
    ],
    ids=["text", "zip", "no graph", "cut short"],
)
def test_other_contents(tmp_path, data):
    (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(ModelFileError, match=r"model\.onnx: not an ONNX model"):
        readers.read(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("LSTM<hidden_size=4>(x, W, R)", "Relu(x)", UnsupportedError, "nothing in this model"),
        ("LSTM", "my.Cell", UnsupportedError, "Cell node 'y' is neither standard ONNX nor"),
        (
            "=4>",
            '=4, activations=["Sigmoid", "Elu", "Tanh"]>',
            UnsupportedError,
            "LSTM node 'y'.*Elu",
        ),
        ("=4>", "=4, colour=1>", ModelFileError, "colour"),
        ("=4>", "=5>", ModelFileError, "LSTM node 'y'.*R"),
        ("N, 3]", "N, 7]", ModelFileError, r"X has shape \[\?, \?, 7\]; expected \[\?, \?, 3\]"),
        ("(x, W", "(x, x", UnsupportedError, "takes its W from the model's inputs"),
        ("(x, W", "(z, W", ModelFileError, "'z' is used, but nothing defines it"),
        ("float[", "string[", UnsupportedError, "'x' is not a tensor of real numbers"),
        ("T, N,", "1000000, 1000000,", ModelFileError, "'x' claims 3,000,000,000,000 elements"),
        (
            "{ y",
            "{ n = Constant<value_ints=[99999, 99999]>() z = ConstantOfShape(n) y",
            ModelFileError,
            "'z' claims",
        ),
    ],
)
def test_refusals_name_the_cause(tmp_path, old, new, error, message):
    with pytest.raises(error, match=message):
        readers.read(save(tmp_path, MODEL.replace(old, new), **WEIGHTS))


@pytest.mark.parametrize(
    ("dims", "message"),
    [([1, 2**40, 3], "claims"), ([1, 64, 3], "damaged"), ([-1, 16, 3], "claims")],
)
def test_weights_must_be_the_size_they_claim(tmp_path, dims, message):
    model = build(MODEL, **WEIGHTS)
    model.graph.initializer[0].dims[:] = dims
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(ModelFileError, match=f"'W'.* {message}"):
        readers.read(tmp_path / "model.onnx")


def with_external_weights(folder, location):
    """A model in ``folder / "model"``. The data of its W is in ``folder / "weights.bin"``."""
    model = build(MODEL, **WEIGHTS)
    tensor = model.graph.initializer[0]
    (folder / "weights.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location, 0, len(tensor.raw_data))
    tensor.ClearField("raw_data")
    (folder / "model").mkdir()
    path = folder / "model" / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_beside_the_model(tmp_path):
    path = with_external_weights(tmp_path, "weights.bin")
    with pytest.raises(ModelFileError, match=r"'weights\.bin', which is not beside it"):
        readers.read(path)
    beside = (tmp_path / "weights.bin").rename(path.parent / "weights.bin")
    check(path, {"x": noise(3, 2, 3)})
    beside.write_bytes(beside.read_bytes()[:-1])
    with pytest.raises(ModelFileError, match="too short to hold tensor 'W'"):
        readers.read(path)


@pytest.mark.parametrize("location", ["../weights.bin", "{folder}/weights.bin", "link.bin"])
def test_external_data_elsewhere_is_not_opened(tmp_path, location):
    path = with_external_weights(tmp_path, location.format(folder=tmp_path))
    (path.parent / "link.bin").symlink_to(tmp_path / "weights.bin")
    with pytest.raises(ModelFileError, match="outside the model's folder"):
        readers.read(path)


def mutate_structure(data, rng):
    """Damage that still parses, and so reaches further into the reader than a flipped byte."""
    model = onnx.ModelProto.FromString(data)
    graphs = [model.graph, *(a.g for n in model.graph.node for a in n.attribute if a.g.node)]
    nodes = [node for graph in graphs for node in graph.node]
    names = ["", *(name for node in nodes for name in node.input)]
    for _ in range(rng.randint(1, 2)):
        node, number = (
            rng.choice(nodes),
            rng.choice((-(2**62), -3, -1, 0, 1, 2, 3, 5, 2**31, 2**62)),
        )
        attributes = [a for each in nodes for a in each.attribute]
        integers = [
            t for t in (*model.graph.initializer, *(a.t for a in attributes)) if t.data_type == 7
        ]
        match rng.randrange(7):
            case 0 if node.input:
                node.input[rng.randrange(len(node.input))] = rng.choice(names)
            case 1:
                node.op_type = rng.choice(nodes).op_type
            case 2 if (attribute := rng.choice(attributes)).ints:
                attribute.ints[rng.randrange(len(attribute.ints))] = number
            case 3:
                rng.choice(attributes).i = number
            case 4 if integers and (tensor := rng.choice(integers)).raw_data:
                tensor.raw_data = number.to_bytes(8, "little", signed=True) + tensor.raw_data[8:]
            case 5 if dims := rng.choice(model.graph.input).type.tensor_type.shape.dim:
                rng.choice(dims).dim_value = number
            case _:
                del rng.choice((node.input, node.output, node.attribute))[-1:]
    return model.SerializeToString()


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_fuzz(tmp_path, count):
    originals = sorted(FILES.glob("*.onnx"))
    for name, text in {"loop": LOOP, "cell": CELL.format(LSTM_CELL), "branches": BRANCHES}.items():
        originals.append(save(tmp_path, text, **CONSTANTS).rename(tmp_path / f"{name}.onnx"))
    paths = [
        path
        for original in originals
        for seed, mutate in enumerate((fuzz.mutate, mutate_structure))
        for path in fuzz.write_mutants(original, tmp_path, count, seed, mutate)
    ]
    assert 0 < fuzz.read_all(paths) < len(paths)


def test_an_old_opset_is_refused_and_the_next_is_read(tmp_path):
    with pytest.raises(UnsupportedError, match="opset 6 is too old; export with 7 or later"):
        readers.read(save(tmp_path, MODEL, 6, **WEIGHTS))
    check(save(tmp_path, MODEL, 7, **WEIGHTS), {"x": noise(3, 2, 3)})


@pytest.mark.parametrize("in_a_node", [False, True])
def test_sparse_weights_are_refused_and_dense_ones_read(tmp_path, in_a_node):
    model = build(MODEL, **WEIGHTS)
    values = model.graph.initializer.pop(0)
    dims, values.dims[:] = list(values.dims), [48]
    indices = onnx.helper.make_tensor("indices", onnx.TensorProto.INT64, [48], range(48))
    sparse = onnx.helper.make_sparse_tensor(values, indices, dims)
    if in_a_node:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], ["W"], sparse_value=sparse)
        )
    else:
        model.graph.sparse_initializer.append(sparse)
    onnx.save(model, tmp_path / "sparse.onnx")
    with pytest.raises(UnsupportedError, match="store them as dense tensors"):
        readers.read(tmp_path / "sparse.onnx")
    check(save(tmp_path, MODEL, **WEIGHTS), {"x": noise(3, 2, 3)})


def test_functions_that_multiply_are_counted_before_they_are_inlined(tmp_path):
    header = '<domain: "my", opset_import: ["": 17, "my": 1]>'
    text = f"(float[3] x) => (y) {{ y = my.f40(x) }} {header} f0 (a) => (b) {{ b = Abs(a) }}"
    for n in range(40):
        text += f" {header} f{n + 1} (a) => (c) {{ b = my.f{n}(a)  c = my.f{n}(b) }}"
    with pytest.raises(UnsupportedError, match="more than 100,000 nodes"):
        readers.read(save(tmp_path, text, '17, "my": 1'))
