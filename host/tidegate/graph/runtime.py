"""Running some of a model's nodes in onnxruntime."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import onnx
from numpy.typing import NDArray

from tidegate.graph.node import Node
from tidegate_hdl.errors import InputError, UnsupportedError

IR_VERSION = 10


class Session:
    """``nodes`` as a function of ``inputs``. Nothing is built until the first call."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Mapping[str, onnx.TypeProto],
        outputs: Sequence[str],
        constants: Mapping[str, NDArray],
        opsets: Mapping[str, int],
    ) -> None:
        self._nodes, self._inputs, self._outputs = nodes, inputs, list(outputs)
        self._constants, self._opsets = constants, opsets

    def __call__(self, *arrays: NDArray) -> list[NDArray]:
        session = self._session
        try:
            return session.run(self._outputs, dict(zip(self._inputs, arrays, strict=True)))
        except Exception as error:  # onnxruntime's errors have no common base
            raise InputError(f"the model rejects these inputs: {one_line(error)}") from error

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        graph = onnx.helper.make_graph(
            [node.proto() for node in self._nodes],
            "host",
            [onnx.helper.make_value_info(*entry) for entry in self._inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in self._outputs],
            [onnx.numpy_helper.from_array(array, name) for name, array in self._constants.items()],
        )
        opsets = [onnx.helper.make_opsetid(*entry) for entry in self._opsets.items()]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1  # a model has many sessions, and their pools would spin
        if len(self._nodes) == 1:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            return onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise UnsupportedError(
                f"onnxruntime cannot run the host's part of the model: {one_line(error)}"
            ) from error


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:400]
