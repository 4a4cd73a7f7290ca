"""Caffe's layers, and the walk through a net. Sequences are [T, N, ...]."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegate.network import Activation, Dense
from tidegate.ops import caffe
from tidegate.readers import kernels
from tidegate.readers.builder import EVERY_AXIS, Builder, product
from tidegate.readers.fusion import to_graph
from tidegate.readers.slicing import record_slice
from tidegate.readers.trace import Part, Shape, Tensor
from tidegate.runtime.description import Graph
from tidegate_hdl.errors import ModelFileError, UnsupportedError

_BLOBS = {
    "LSTM": ["w_x", "bias", "w_x_static", "w_h"],
    "RNN": ["w_xh", "bias_h", "w_sh", "w_hh", "w_ho", "bias_o"],
}
_ACTIVATIONS: dict[str, Activation] = {"Sigmoid": "sigmoid", "TanH": "tanh", "ReLU": "relu"}


@dataclass
class _Layer:
    builder: Builder
    spec: Any
    bottoms: list[Tensor]
    blobs: list[NDArray]

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def x(self) -> Tensor:
        (bottom,) = self.bottoms
        return bottom

    def weights(self, count: int) -> list[NDArray]:
        if len(self.blobs) != count:
            raise ModelFileError(
                f"layer {self.name!r} has {len(self.blobs)} blobs in the .caffemodel; "
                f"expected {count}"
            )
        return self.blobs

    def host(
        self, function: Callable[..., NDArray], shape: Shape | None = None, **options: Any
    ) -> Tensor:
        return self.builder.host(
            self.name, self.spec.type, self.bottoms, function, shape, **options
        )


def record_net(net: Any, weights: Mapping[str, list[NDArray]]) -> Graph:
    """The outputs are, as in Caffe, the blobs that no layer reads."""
    builder = Builder(time_axis=0)
    shapes = [tuple(shape.dim) for shape in net.input_shape]
    shapes += [tuple(net.input_dim[i : i + 4]) for i in range(0, len(net.input_dim), 4)]
    blobs = {
        name: builder.input(name, shape) for name, shape in zip(net.input, shapes, strict=True)
    }
    unread: dict[str, None] = {}
    for spec in net.layer:
        for name in spec.bottom:
            if name not in blobs:
                raise ModelFileError(f"layer {spec.name!r} reads {name!r}, which nothing makes")
            unread.pop(name, None)
        bottoms = [blobs[name] for name in spec.bottom]
        tops = LAYERS[spec.type](_Layer(builder, spec, bottoms, weights.get(spec.name, [])))
        tops = [tops] if isinstance(tops, Tensor) else tops
        if len(tops) != len(spec.top):
            raise ModelFileError(
                f"layer {spec.name!r} has {len(spec.top)} tops; expected {len(tops)}"
            )
        blobs.update(zip(spec.top, tops, strict=True))
        unread.update(dict.fromkeys(spec.top))
    outputs = {name: blobs[name] for name in unread if blobs[name] not in builder.inputs}
    return to_graph(builder, outputs, stateful=True)


def _input(layer: _Layer) -> list[Tensor]:
    shapes = [tuple(shape.dim) for shape in layer.spec.input_param.shape]
    shapes *= len(layer.spec.top) if len(shapes) == 1 else 1
    return [layer.builder.input(*each) for each in zip(layer.spec.top, shapes, strict=True)]


def _flattened(builder: Builder, x: Tensor, axis: int) -> Tensor:
    """``x`` with all axes from ``axis`` on merged into one."""
    if x.rank == axis + 1:
        return x
    return builder.arrange(
        x,
        lambda v: v.reshape(*v.shape[:axis], -1),
        (*x.shape[:axis], product(x.shape[axis:])),
        touches=EVERY_AXIS[axis:],
    )


def _recurrent(layer: _Layer) -> list[Tensor]:
    builder, options, kind = layer.builder, layer.spec.recurrent_param, layer.spec.type
    parts: list[Part] = (["h", "c"] if kind == "LSTM" else ["h"]) if options.expose_hidden else []
    if len(layer.bottoms) - len(parts) not in (2, 3):
        raise ModelFileError(
            f"layer {layer.name!r} has {len(layer.bottoms)} bottoms; expected x, cont, "
            f"perhaps x_static, and {len(parts)} initial states"
        )
    x, cont, *static = layer.bottoms[: len(layer.bottoms) - len(parts)]
    initial = {
        part: builder.arrange(state, lambda v: v.reshape(v.shape[1:]), state.shape[1:])
        for part, state in zip(parts, layer.bottoms[2 + len(static) :], strict=True)
    }
    if cont.source is None:
        cont.default = 1  # state starts at zero anyway
    x = _flattened(builder, x, 2)
    if static:
        x = builder.concatenate(layer.name, [x, _every_step(builder, static[0], cont)], -1)

    names = [name for index, name in enumerate(_BLOBS[kind]) if static or index != 2]
    blobs: dict[str, Any] = dict(zip(names, layer.weights(len(names)), strict=True))
    convert = caffe.lstm_layers if kind == "LSTM" else caffe.rnn_layers
    inputs = ["x", "x_static"][: 1 + len(static)]
    cell, *head = convert(layer.name, inputs, num_output=options.num_output, **blobs)
    y, final = builder.recurrent(cell, x, cont=cont, initial=initial)
    for dense in head:
        assert isinstance(dense, Dense)
        y = builder.dense(dense.name, y, dense.w, dense.bias)
        y = builder.activation(dense.name, y, dense.activation)
    return [y, *(builder.arrange(final[p], lambda v: v[None], (1, *final[p].shape)) for p in parts)]


def _every_step(builder: Builder, static: Tensor, cont: Tensor) -> Tensor:
    width = product(static.shape[1:]) or 0
    return builder.host(
        static.name,
        "repeating at every step",
        [static, cont],
        lambda v, like: np.broadcast_to(v.reshape(len(v), -1), (*like.shape, width)),
        (*cont.shape, width),
        touches=[0],
        arranges=True,
        chunkable=True,
    )


def _inner_product(layer: _Layer) -> Tensor:
    options = layer.spec.inner_product_param
    w, *bias = layer.weights(1 + options.bias_term)
    w = w.reshape(-1, options.num_output).T if options.transpose else w
    x = _flattened(layer.builder, layer.x, range(layer.x.rank)[options.axis])
    w = w.reshape(options.num_output, -1)
    return layer.builder.dense(layer.name, x, w, bias[0].ravel() if bias else None)


def _embed(layer: _Layer) -> Tensor:
    options = layer.spec.embed_param
    table, *bias = layer.weights(1 + options.bias_term)
    table = table.reshape(options.input_dim, options.num_output) + sum(bias)
    shape = (*layer.x.shape, options.num_output)
    return layer.host(lambda indices: kernels.look_up(layer.name, table, indices), shape)


def _activation(layer: _Layer) -> Tensor:
    if layer.spec.type == "ReLU" and (slope := layer.spec.relu_param.negative_slope):
        return layer.host(lambda x: kernels.leaky_relu(x, slope))
    return layer.builder.activation(layer.name, layer.x, _ACTIVATIONS[layer.spec.type])


def _softmax(layer: _Layer) -> Tensor:
    axis = range(layer.x.rank)[layer.spec.softmax_param.axis]
    return layer.host(lambda x: kernels.softmax(x, axis), touches=[axis])


def _concat(layer: _Layer) -> Tensor:
    options = layer.spec.concat_param
    axis = options.concat_dim if options.HasField("concat_dim") else options.axis
    return layer.builder.concatenate(layer.name, layer.bottoms, axis)


def _eltwise(layer: _Layer) -> Tensor:
    options = layer.spec.eltwise_param
    if len({x.shape for x in layer.bottoms}) != 1:
        raise ModelFileError(f"the bottoms of layer {layer.name!r} differ in shape")
    combine = (np.multiply, np.add, np.maximum)[options.operation]
    scales = list(options.coeff) or [1] * len(layer.bottoms)
    return layer.host(lambda *xs: reduce(combine, (k * x for k, x in zip(scales, xs, strict=True))))


def _reshaped(layer: _Layer, start: int, stop: int, sizes: list[int]) -> Tensor:
    """Axes ``start`` to ``stop`` become ``sizes``, in which 0 copies an axis and -1 fills."""
    target = [0] * start + sizes + list(layer.x.shape[stop:])

    def resolve(shape: Any) -> list[int]:
        return [size or shape[axis] for axis, size in enumerate(target)]

    declared = resolve(layer.x.shape)
    rest = (product(layer.x.shape) or 0) // abs(product(tuple(declared)) or 1)
    copied = next((axis for axis, size in enumerate(target) if size), len(target))
    return layer.host(
        lambda x: x.reshape(resolve(x.shape)),
        tuple(rest if size == -1 else size for size in declared),
        touches=EVERY_AXIS[copied:],
        arranges=True,
    )


def _reshape(layer: _Layer) -> Tensor:
    options, rank = layer.spec.reshape_param, layer.x.rank
    start = range(rank + 1)[options.axis]
    stop = rank if options.num_axes == -1 else start + options.num_axes
    return _reshaped(layer, start, stop, list(options.shape.dim))


def _flatten(layer: _Layer) -> Tensor:
    options, axes = layer.spec.flatten_param, range(layer.x.rank)
    return _reshaped(layer, axes[options.axis], axes[options.end_axis] + 1, [-1])


def _slice(layer: _Layer) -> list[Tensor]:
    options, x, count = layer.spec.slice_param, layer.x, len(layer.spec.top)
    axis = range(x.rank)[options.axis]
    size = x.shape[axis] or 0
    if not options.slice_point and size % count:
        raise UnsupportedError(f"layer {layer.name!r} cannot cut {size} into {count} equal parts")
    points = list(options.slice_point) or [size // count * k for k in range(1, count)]
    keys = ([*[slice(None)] * axis, slice(*ends)] for ends in pairwise([0, *points, size]))
    return [record_slice(layer.builder, x, key) for key in keys]


LAYERS: dict[str, Callable[[_Layer], Tensor | list[Tensor]]] = {
    **dict.fromkeys(_BLOBS, _recurrent),
    **dict.fromkeys(_ACTIVATIONS, _activation),
    "Input": _input,
    "InnerProduct": _inner_product,
    "Embed": _embed,
    "Softmax": _softmax,
    "Concat": _concat,
    "Eltwise": _eltwise,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Slice": _slice,
    "Dropout": lambda layer: layer.x,
    "Split": lambda layer: [layer.x] * len(layer.spec.top),
    "Silence": lambda layer: [],
}
