"""LSTM, GRU, SimpleRNN, RNN around their cells, and Bidirectional."""

from typing import Any

import onnx_ir as ir

from tidegate.network import GRU, LSTM, RNN, Activation
from tidegate.ops.arguments import Shapes
from tidegate.readers import idioms
from tidegate.readers.keras.call import Call, Handler, Masked, weight_folders
from tidegate.readers.onnx_builder import rank_of
from tidegate_hdl.errors import ModelFileError

_CELLS = ("LSTMCell", "GRUCell", "SimpleRNNCell")
_MERGES = {"sum": "Add", "mul": "Mul", "ave": "Mean"}


def _recurrent(call: Call) -> list[Masked]:
    sequence, states, whole, backwards = _run(call, _mask(call, _operands(call)[1]))
    if whole and backwards:  # Keras leaves the output in the order it was made, but not the mask
        sequence = idioms.index(call.builder, sequence, [slice(None), slice(None, None, -1)])
    return [Masked(sequence, call.mask_after_steps if whole else None), *map(Masked, states)]


def _bidirectional(call: Call) -> list[Masked]:
    mode = call.require("merge_mode", "concat", *_MERGES, None)
    forward = call.option("layer")
    backward = call.option("backward_layer")
    if backward is None:
        flipped = {"go_backwards": not forward["config"].get("go_backwards")}
        backward = forward | {"config": forward["config"] | flipped}
    x, initial = _operands(call)
    halves = initial[: len(initial) // 2], initial[len(initial) // 2 :]
    outputs, states = [], []
    for side, spec, half in zip(("forward", "backward"), (forward, backward), halves, strict=True):
        inner = call.inner(spec, f"{side}_layer", [Masked(x), *map(Masked, half)])
        inner.name = f"{call.name}/{side}"
        inner.start()
        if inner.kind not in LAYERS or inner.kind == "Bidirectional":
            raise call.unsupported(f"the wrapped layer {inner.kind}")
        output, final, whole, backwards = _run(inner, _mask(call, initial), wrapped=True)
        if backwards != (side == "backward"):
            raise call.unsupported("go_backwards=True", "wrap a layer that runs forward")
        inner.finish()
        outputs.append(output)
        states += final
    call.builder.layer = call.name
    if mode == "concat":
        outputs = [call.op("Concat", *outputs, axis=-1)]
    elif mode is not None:
        outputs = [call.op(_MERGES[mode], *outputs)]
    return [
        *(Masked(y, call.mask_after_steps if whole else None) for y in outputs),
        *map(Masked, states),
    ]


def _operands(call: Call) -> tuple[ir.Value, list[ir.Value]]:
    """The sequence and the initial states, which may come in one list or by name."""

    def tensors(tree: Any) -> list[ir.Value]:
        if isinstance(tree, Masked):
            return [idioms.cast(call.builder, tree.tensor, ir.DataType.FLOAT)]
        return [x for branch in tree or () for x in tensors(branch)]

    if states := call.keywords.pop("initial_state", None):
        call.arguments = [*call.arguments, states]
    x, *initial = tensors(call.arguments)
    return x, initial


def _mask(call: Call, initial: list[ir.Value]) -> ir.Value | None:
    """Keras 3 gives a layer with initial states only a mask that is passed by name."""
    overlooked = initial and call.version >= (3,) and not call.keywords.get("mask")
    return None if overlooked else call.mask


def _run(
    call: Call, mask: ir.Value | None, wrapped: bool = False
) -> tuple[ir.Value, list[ir.Value], bool, bool]:
    """The output, the states to return, and whether it is a whole sequence and runs backward."""
    x, initial = _operands(call)
    whole, backwards, stateful, return_state, zeroed = (
        bool(call.option(key))
        for key in (
            "return_sequences",
            "go_backwards",
            "stateful",
            "return_state",
            "zero_output_for_mask",
        )
    )
    x = call.op("Transpose", x, perm=[1, 0, 2]) if rank_of(x) == 3 else x
    mask = mask and call.op("Transpose", mask)
    repeat = mask is not None and not (whole if wrapped else zeroed)
    end = 0 if backwards else -1
    given, states = bool(initial), []
    for layer in _layers(call):
        start = {part: initial.pop(0) for part in layer.state_widths} if given else {}
        x, *final = idioms.recurrent(
            call.builder,
            layer,
            x,
            start,
            mask=mask,
            reverse=backwards,
            repeat=repeat,
            stateful=stateful,
        )
        states += final
    if initial:
        raise ModelFileError(f"{call.name!r} is given {len(initial)} initial states too many")
    x = call.op("Transpose", x, perm=[1, 0, 2]) if whole else call.op("Gather", x, end)
    return x, states if return_state else [], whole, backwards


def _layers(call: Call) -> list[LSTM | GRU | RNN]:
    if call.kind != "RNN":
        call.path += "/cell"
        return [_layer(call)]
    cells = [call.inner(call.option("cell"), "cell", [])]
    if cells[0].kind == "StackedRNNCells":
        stack, specs = cells[0], cells[0].option("cells")
        folders = weight_folders(specs)
        cells = [stack.inner(s, f"cells/{f}", []) for s, f in zip(specs, folders, strict=True)]
        stack.start()
        stack.finish()
    layers = []
    for cell in cells:
        cell.name = call.name if len(cells) == 1 else f"{call.name}/{cell.name}"
        cell.start()
        if cell.kind not in _CELLS:
            raise call.unsupported(f"the cell {cell.kind}", f"use one of {', '.join(_CELLS)}")
        layers.append(_layer(cell))
        cell.finish()
    return layers


def _layer(call: Call) -> LSTM | GRU | RNN:
    """Keras stacks gates as a network does, so its kernels need only be transposed."""
    kind = call.kind.removesuffix("Cell")
    gates = {"LSTM": "4H", "GRU": "3H", "SimpleRNN": "H"}[kind]
    reset_after = kind == "GRU" and bool(call.option("reset_after", True))
    kernel, recurrent_kernel, bias = call.weights(True, True, call.option("use_bias", True))
    shapes = Shapes()
    shapes.fix("H", int(call.option("units")), "units")
    common: dict[str, Any] = {
        "w": shapes.take(kernel, f"{call.name}/kernel", f"I {gates}").T,
        "r": shapes.take(recurrent_kernel, f"{call.name}/recurrent_kernel", f"H {gates}").T,
    }
    bias = shapes.take_if_given(bias, f"{call.name}/bias", "2 " * reset_after + gates)
    activation = _activation(call, "activation", "tanh")
    if kind == "SimpleRNN":
        return RNN(call.name, [], **common, bias=bias, activation=activation)
    gate_activation = _activation(call, "recurrent_activation", "sigmoid")
    if kind == "LSTM":
        return LSTM(
            call.name,
            [],
            **common,
            bias=bias,
            gate_activation=gate_activation,
            activation=activation,
            output_activation=activation,
        )
    bias, recurrent_bias = bias if reset_after and bias is not None else (bias, None)
    return GRU(
        call.name,
        [],
        **common,
        bias=bias,
        recurrent_bias=recurrent_bias,
        reset_after=reset_after,
        gate_activation=gate_activation,
        activation=activation,
    )


def _activation(call: Call, key: str, default: str) -> Activation:
    name = call.activation(key, default)
    if (activation := call.device_activation(name)) is None:
        raise call.unsupported(
            f"{key}={name['class_name'] if isinstance(name, dict) else name!r}",
            "a cell may use tanh, sigmoid, hard_sigmoid, relu, relu6 or linear",
        )
    return activation


LAYERS: dict[str, Handler] = {
    **dict.fromkeys(["LSTM", "GRU", "SimpleRNN", "RNN"], _recurrent),
    "Bidirectional": _bidirectional,
}
