"""Single nodes, recognised as an activation, a matrix product or a cut along one axis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.flow import Flow
from tidegate.graph.node import Node
from tidegate.graph.shapes import keeps_all
from tidegate.network import Activation, HardSigmoid

ACTIVATIONS: dict[str, Activation] = {"Sigmoid": "sigmoid", "Tanh": "tanh", "Relu": "relu"}
_CLIPS: dict[tuple, Activation] = {(0, 6): "relu6", (0, 1): HardSigmoid(1, 0), (0, None): "relu"}


def activation_of(flow: Flow, node: Node) -> Activation | None:
    if node.op == "HardSigmoid":
        return HardSigmoid(node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5))
    if node.op == "Clip":
        bounds = [node.attributes.get("min"), node.attributes.get("max")]
        for index, name in enumerate(node.inputs[1:]):
            if name:
                fill = flow.facts[name].fill
                bounds[index] = np.nan if fill is None else fill
        return _CLIPS.get(tuple(bounds))
    return ACTIVATIONS.get(node.op)


def matrix_of(flow: Flow, node: Node) -> tuple[NDArray, NDArray] | None:
    """``[outputs, inputs]`` weights and a bias, if ``node`` applies them to its first input.

    They apply along the last axis, or along axis 1 for a Conv, which must have a 1 × 1 kernel.
    """
    w = flow.constant(node.input(1)) if node.op in ("MatMul", "Gemm", "Conv") else None
    if w is None or w.dtype.kind != "f" or not w.size:
        return None
    get = node.attributes.get
    if node.op == "Conv":
        plain = all(n == 1 for n in (*w.shape[2:], *get("strides", ()), get("group", 1)))
        w = w.reshape(w.shape[:2]) if plain and not any(get("pads", ())) else None
    elif w.ndim == 2 and not get("transA"):
        w = w if get("transB") else w.T  # a view, since an unrolled layer asks at every step
        w = w if get("alpha", 1) == 1 else w * get("alpha")
    else:
        w = None
    if w is None:
        return None
    if not node.input(2):
        return w, np.zeros(len(w))
    bias = flow.constant(node.inputs[2])
    if bias is None or (bias.size != 1 and bias.shape not in ((len(w),), (1, len(w)))):
        return None
    return w, np.broadcast_to(bias.ravel(), len(w)) * get("beta", 1.0)


def flipped_size(flow: Flow, node: Node, axis: int) -> int | None:
    """The length of ``axis``, if ``node`` does nothing but reverse it."""
    spans, shape = flow.slices(node) if node.op == "Slice" else None, flow.shape(node.inputs[0])
    if not spans or not shape or list(spans) != [axis] or not isinstance(size := shape[axis], int):
        return None
    return size if range(size)[spans[axis]] == range(size)[::-1] else None


class Cut(NamedTuple):
    axis: int
    start: int
    length: int


def cut_of(flow: Flow, node: Node, output: str) -> Cut | None:
    """The run of indices, on one axis, that a Split, Slice or Gather gives as ``output``."""
    shape = flow.shape(node.inputs[0])
    if not shape:
        return None
    axis, indices = node.attributes.get("axis", 0) % len(shape), None
    if node.op == "Slice" and (spans := flow.slices(node)) is not None:
        cuts = [(a, s) for a, s in spans.items() if not keeps_all(s, shape[a])]
        axis, span = cuts[0] if cuts else (len(shape) - 1, slice(0, None, 1))
        if len(cuts) <= 1 and span.step == 1 and isinstance(size := shape[axis], int):
            indices = range(size)[span]
    elif node.op == "Gather" and (index := flow.constant(node.inputs[1])) is not None:
        size = shape[axis]
        if (
            index.size == 1
            and index.ndim <= 1
            and isinstance(size, int)
            and -size <= index.item() < size
        ):
            indices = range(size)[index.item() :][:1]
    elif node.op == "Split" and all(node.outputs):
        parts = [flow.shape(name) for name in node.outputs]
        lengths = [n for part in parts if part and isinstance(n := part[axis], int)]
        if len(lengths) == len(parts):
            position = node.outputs.index(output)
            indices = range(sum(lengths[:position]), sum(lengths[: position + 1]))
    return Cut(axis, indices.start, len(indices)) if indices else None
