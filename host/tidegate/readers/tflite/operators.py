"""TFLite's operators that run on the device, and the walk through a file."""

from collections.abc import Callable

import numpy as np

from tidegate.ops import armnn
from tidegate.readers.fusion import to_graph
from tidegate.readers.tflite import neighbours
from tidegate.readers.tflite.file import USE_KERAS, File, Operator
from tidegate.readers.trace import HostNode, Part, Tensor
from tidegate.runtime.description import Graph
from tidegate_hdl.errors import ModelFileError, UnsupportedError

_STATES: dict[Part, str] = {"h": "output_state_in", "c": "cell_state_in"}
_HINTS = {
    "WHILE": " (the converter unrolls GRU, SimpleRNN and any LSTM that it cannot fuse into loops)",
    "CALL_ONCE": " (the converter writes it for stateful layers)",
}


def record_file(content: bytes) -> Graph:
    file = File(content)
    for operator in file.operators:
        if operator.kind not in _OPERATORS:
            hint = _HINTS.get(operator.kind, "")
            raise UnsupportedError(
                f"the operator {operator.kind}{hint} is not supported; {USE_KERAS}"
            )
    for name, index in file.ends("Inputs").items():
        dtype = file.dtype(index)
        file.values[index] = file.builder.input(
            name, file.shape(index), np.float32 if dtype.kind == "f" else dtype
        )
    variables: set[int] = set()
    for operator in file.operators:
        for index in filter(file.is_variable, (i for i in operator.inputs if i >= 0)):
            if index in variables:
                raise operator.unsupported("state shared with another operator")
            variables.add(index)
        for index in operator.outputs:
            file.dtype(index)
        if operator.kind == "DEQUANTIZE":  # of float16, since every other type has been refused
            file.values[operator.outputs[0]] = file.value(operator.inputs[0])
            continue
        results = _OPERATORS[operator.kind](operator)
        results = results if isinstance(results, list) else [results]
        file.values.update(zip(operator.outputs, results, strict=True))
    outputs = {}
    for name, index in file.ends("Outputs").items():
        value = file.value(index)
        outputs[name] = value if isinstance(value, Tensor) else file.builder.constant(name, value)
    return to_graph(file.builder, outputs)


def _lstm(operator: Operator) -> Tensor:
    options, file = operator.options, operator.file
    if options.DiagonalRecurrentTensors():
        raise operator.unsupported("diagonal_recurrent_tensors")
    if options.TimeMajor() != (operator.builder.time_axis == 0):
        raise operator.unsupported("a time_major unlike that of the first LSTM")
    weights = {
        name: operator.optional(position)
        for position, name in enumerate(armnn.TFLITE_ORDER)
        if position and name not in _STATES.values()
    }
    projects = weights["projection_weights"] is not None
    layer = armnn.lstm_layer(
        operator.name,
        [],
        weights,
        activation_func=options.FusedActivationFunction(),
        cifg_enabled=weights["input_to_input_weights"] is None,
        peephole_enabled=weights["cell_to_output_weights"] is not None,
        projection_enabled=projects,
        clipping_thres_cell=options.CellClip(),
        clipping_thres_proj=options.ProjClip() if projects else 0,
    )
    initial = {}
    for part, name in _STATES.items():
        position = armnn.TFLITE_ORDER.index(name)
        index = operator.inputs[position]
        if index in file.values or not file.is_variable(index):  # else it starts at zero
            value = file.value(index)
            if isinstance(value, Tensor) or value.any():
                initial[part] = operator.tensor(position)
    return operator.builder.recurrent(layer, operator.tensor(), initial=initial)[0]


def _fully_connected(operator: Operator) -> Tensor:
    builder, x = operator.builder, operator.tensor()
    w, bias = operator.constant(1), operator.optional(2)
    if operator.options and operator.options.WeightsFormat():
        raise operator.unsupported("a shuffled weights_format")
    _, width = w.shape
    # Converters flatten a sequence into rows for this operator; the device needs no such help.
    source = x.source
    if isinstance(source, HostNode) and source.description == "RESHAPE":
        before = source.inputs[0]
        x = before if before.rank == 3 and before.shape[-1] == width else x
    if x.shape[-1] != width:
        x = builder.arrange(x, lambda v: v.reshape(-1, width), (None, width), touches=(0, 1))
    y = neighbours.fused(operator, builder.dense(operator.name, x, w, bias))
    if y.rank == len(operator.shape):
        return y
    if len(operator.shape) != 2:
        raise ModelFileError(f"{operator.name!r} has the wrong number of axes for its input")
    return builder.host(
        operator.name,
        "RESHAPE",
        [y],
        lambda v: v.reshape(-1, len(w)),
        operator.shape,
        touches=(0, 1),
        arranges=True,
    )


_OPERATORS: dict[str, Callable[[Operator], Tensor | list[Tensor]]] = {
    **neighbours.OPERATORS,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "FULLY_CONNECTED": _fully_connected,
    "DEQUANTIZE": lambda operator: operator.tensor(),
}
