"""From an ONNX file to a model that has no functions, and all of its tensors in memory."""

import logging
from functools import cache
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import InlinePass

from tidegate.graph.node import MAX_NODES, check_size
from tidegate_hdl.errors import ModelFileError, UnsupportedError

MAX_FILE_BYTES = 2**31  # protobuf's own limit
_SPARSE = "sparse tensors are not supported; store them as dense tensors"

logging.getLogger("onnx_ir").addHandler(logging.NullHandler())  # its warnings are our errors


def load(path: Path) -> ir.Model:
    if path.stat().st_size >= MAX_FILE_BYTES:
        raise ModelFileError("an ONNX file cannot be 2 GiB or more")
    try:
        proto = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        raise ModelFileError("not an ONNX model, or one that was cut short") from error
    if not proto.graph.output or not proto.opset_import:
        raise ModelFileError("not an ONNX model, or one that was cut short")
    if proto.graph.sparse_initializer:
        raise UnsupportedError(_SPARSE)
    try:
        model = ir.serde.deserialize_model(proto)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, NotImplementedError):
            raise UnsupportedError(_SPARSE) from error
        raise ModelFileError(f"not a valid ONNX model ({cause})") from error
    _check_nodes(model)
    if model.functions:
        InlinePass()(model)
    read = _TensorReader(path.parent)
    for graph in model.graphs():
        for value in graph.initializers.values():
            value.const_value = value.const_value and read(value.const_value)
        for node in graph:
            for key, attribute in list(node.attributes.items()):
                if attribute.type == ir.AttributeType.TENSOR:
                    node.attributes[key] = ir.AttrTensor(key, read(attribute.value))
                elif attribute.type == ir.AttributeType.TENSORS:
                    raise UnsupportedError(f"attribute {key!r} is a list of tensors")
    return model


def _check_nodes(model: ir.Model) -> None:
    """Counted before functions are inlined, since a few that call each other can make billions."""

    @cache
    def count(graph: ir.Graph | ir.Function) -> int:
        called = (model.functions.get(node.op_identifier()) for node in graph.all_nodes())
        return sum(1 if function is None else count(function) for function in called)

    if count(model.graph) > MAX_NODES:
        raise UnsupportedError(f"the model has more than {MAX_NODES:,} nodes")


class _TensorReader:
    """Reads stored tensors, whose external data must lie inside ``folder``."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._unread: dict[Path, int] = {}

    def __call__(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        check_size(tensor.name, tensor.shape.dims)
        try:
            if isinstance(tensor, ir.ExternalTensor):
                dims, data = tensor.shape.numpy(), self._external(tensor)
                proto = onnx.TensorProto(dims=dims, data_type=tensor.dtype, raw_data=data)
                return ir.Tensor(onnx.numpy_helper.to_array(proto), name=tensor.name)
            if tensor.dtype == ir.DataType.STRING:
                return tensor
            return ir.Tensor(tensor.numpy(), tensor.dtype, name=tensor.name)
        except (ValueError, TypeError, KeyError, AssertionError) as error:
            raise ModelFileError(f"tensor {tensor.name!r} is damaged: {error}") from error

    def _external(self, tensor: ir.ExternalTensor) -> bytes:
        location = str(tensor.location)
        path = (self._folder / location).resolve()
        if not path.is_relative_to(self._folder):
            raise ModelFileError(f"its weights are in {location!r}, outside the model's folder")
        if not path.is_file():
            raise ModelFileError(f"its weights are in {location!r}, which is not beside it")
        size, offset = path.stat().st_size, tensor.offset or 0
        length = size - offset if tensor.length is None else tensor.length
        if not 0 <= offset <= offset + length <= size:
            raise ModelFileError(f"{location!r} is too short to hold tensor {tensor.name!r}")
        # Tensors may share bytes, but a small file must not be able to fill memory that way.
        self._unread[path] = self._unread.get(path, 16 * size) - length
        if self._unread[path] < 0:
            raise ModelFileError(f"its tensors claim far more data than {location!r} holds")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
