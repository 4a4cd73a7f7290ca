"""Following one axis of an input through the model, to learn whether its indices are kept apart."""

from typing import NamedTuple

from tidegate.graph.flow import Flow
from tidegate.graph.node import RECURRENT, RESHAPES, Node
from tidegate.graph.recurrent import INITIAL, LENGTHS, lengths_of, time_axis
from tidegate.graph.shapes import keeps_all, keeps_last
from tidegate.graph.sizes import Shape, Size, product, quotient, symbols

ELEMENTWISE = frozenset(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast CastLike Ceil Celu Clip Cos Cosh Div
    Dropout Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf
    IsNaN LeakyRelu Less LessOrEqual Log Max Mean Merge Min Mish Mod Mul Neg Not Or Pow PRelu
    Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan
    Tanh ThresholdedRelu Where Xor""".split()  # noqa: SIM905
)
WINDOWED = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"}
ALONG_ONE_AXIS = {"Concat": 0, "Split": 0, "LpNormalization": -1, "TopK": -1}  # and its default
PER_ITEM = {"InstanceNormalization", "GroupNormalization", "GlobalAveragePool", "GlobalMaxPool"}


class Place(NamedTuple):
    """The axis that is followed lies in ``axis``, merged with ``outer`` and ``inner`` indices."""

    axis: int
    outer: Size = 1
    inner: Size = 1


class Trace:
    """Where the axis is in each tensor that has it, and the first node to mix its indices.

    Whatever is not known to keep them apart counts as mixing them.
    """

    def __init__(self, flow: Flow, starts: dict[str, int]) -> None:
        self.flow = flow
        self.places = {name: Place(axis) for name, axis in starts.items()}
        self.mixer: Node | None = None
        self._symbols = {
            s for name, axis in starts.items() for s in symbols(self._shape(name)[axis])
        }
        self._latest: set[str] = set()  # tensors that depend on the last index alone
        self._counts: set[str] = set()  # tensors that depend on how many indices there are
        for node in flow.nodes:
            if not self._visit(node):
                self.mixer = self.mixer or node

    def axis_of(self, name: str) -> int | None:
        place = self.places.get(name)
        return place.axis if place and place.outer == place.inner == 1 else None

    def counts(self, name: str) -> bool:
        return name in self._counts

    def _shape(self, name: str) -> Shape:
        return self.flow.shape(name) or ()

    def _visit(self, node: Node) -> bool:
        """Record the node's outputs. False if it mixes."""
        carriers = [name for name in node.reads if name in self.places]
        counting = [name for name in node.reads if name in self._counts]
        latest = not self._latest.isdisjoint(node.reads)
        if node.op in RECURRENT:
            return self._recurrent(node)
        result = self.flow.facts[node.writes[0]]
        if result.sizes is not None or node.op in ("Shape", "Size"):
            if result.sizes is None or any(self._is_counted(n) for n in result.sizes.flat):
                self._counts.update(node.writes if carriers or counting else ())
            return True
        if not carriers:
            if latest:
                self._latest.update(node.writes)
            return not counting or self._spread(node)
        if self._takes_last(node) and carriers == node.inputs[:1]:
            self._latest.update(node.writes)
            return True

        places = {
            self._through(node, index) for index, n in enumerate(node.inputs) if n in carriers
        }
        place = places.pop() if len(places) == 1 else None
        if place is None or any(place.axis >= len(self._shape(name)) for name in node.writes):
            return False
        self.places |= dict.fromkeys(node.writes, place)
        if place.outer == place.inner == 1:
            self._symbols.update(symbols(self._shape(node.writes[0])[place.axis]))
        shaped = node.op in ("Reshape", "Expand") and counting == node.inputs[1:]
        return (shaped or not counting) and not latest and self._is_local(node, place)

    def _is_counted(self, size: Size) -> bool:
        return not self._symbols.isdisjoint(symbols(size))

    def _recurrent(self, node: Node) -> bool:
        axis, time = self.axis_of(node.inputs[0]), time_axis(node)
        y, finals = node.output(0), [name for name in node.outputs[1:] if name]
        if axis == time:
            self.places[y] = Place(time)
            self._latest.update(finals)
        elif axis == 1 - time:
            self.places |= {y: Place(0 if time else 2)} | dict.fromkeys(finals, Place(axis))
        self.places.pop("", None)
        states = [node.input(index) for index in INITIAL]
        others = [*states, node.input(LENGTHS) if lengths_of(self.flow, node) else ""]
        return axis == time and not any(
            name in known for name in others for known in (self.places, self._latest, self._counts)
        )

    def _spread(self, node: Node) -> bool:
        """A node that uses the count alone: harmless only if it repeats something that often."""
        name = node.writes[0]
        if self.flow.facts[name].fill is not None and node.op != "Cast":
            fill = self.flow.facts[name].fill
            if not isinstance(fill, int | float):
                self._counts.add(name)
                return True
        elif node.op != "Expand" or node.inputs[0] in self._counts:
            self._counts.update(node.writes)
            return node.op == "Cast"
        shape = self._shape(name)
        axes = [axis for axis, size in enumerate(shape) if self._is_counted(size)]
        if len(axes) == 1 and (
            node.op != "Expand" or self._is_flat(node.inputs[0], axes[0] - len(shape))
        ):
            self.places[name] = Place(axes[0])
            return True
        return False

    def _takes_last(self, node: Node) -> bool:
        axis = self.axis_of(node.input(0))
        if axis is None:
            return False
        shape = self._shape(node.inputs[0])
        last = [-1, shape[axis] - 1] if isinstance(shape[axis], int) else [-1]  # type: ignore[operator]
        if node.op == "Gather" and node.attributes.get("axis", 0) % len(shape) == axis:
            return self.flow.facts[node.inputs[1]].fill in last
        span = (self.flow.slices(node) or {}).get(axis) if node.op == "Slice" else None
        return span is not None and keeps_last(span)

    def _through(self, node: Node, index: int) -> Place | None:
        """Where the axis of input ``index`` lands in the outputs."""
        place, get = self.places[node.inputs[index]], node.attributes.get
        before, after = self._shape(node.inputs[index]), self._shape(node.writes[0])
        axis, rank = place.axis, len(before)

        def among(axes: list[int] | None) -> bool:
            return axes is None or axis in [a % rank for a in axes]

        landed: int | None = None
        if node.op in ELEMENTWISE or (node.op == "Expand" and index == 0):
            landed = axis + len(after) - rank
        elif node.op == "Gather" and index == 1:
            landed = axis + get("axis", 0) % max(1, len(self._shape(node.inputs[0])))
        elif index > 0 and node.op != "Concat":
            return None
        elif node.op in RESHAPES:
            return _reshaped(place, before, after)
        elif node.op == "Transpose":
            landed = list(get("perm") or range(rank)[::-1]).index(axis)
        elif node.op in ("MatMul", "Gemm"):
            plain = len(self._shape(node.inputs[1])) in (1, 2) and not get("transA")
            landed = axis if plain and axis < rank - 1 else None
        elif node.op == "Gather":
            along = get("axis", 0) % rank
            landed = None if axis == along else axis + (axis > along) * (len(after) - rank)
        elif node.op.startswith(("Reduce", "Arg")):
            axes = self.flow.argument(node, 1, "axes") if node.op[0] == "R" else [get("axis", 0)]
            if axes and not among(axes):
                landed = axis - (0 if get("keepdims", 1) else sum(a % rank < axis for a in axes))
        elif node.op in ALONG_ONE_AXIS:
            landed = None if among([get("axis", ALONG_ONE_AXIS[node.op])]) else axis
        elif node.op in ("Softmax", "LogSoftmax", "Hardmax"):
            if self.flow.opsets[""] >= 13:
                landed = None if among([get("axis", -1)]) else axis
            else:
                landed = axis if axis < get("axis", 1) % rank else None
        elif node.op in ("LayerNormalization", "RMSNormalization"):
            landed = axis if axis < get("axis", -1) % rank else None
        elif node.op in WINDOWED or node.op == "BatchNormalization":
            landed = axis if axis != 1 else None
        elif node.op in PER_ITEM:
            landed = axis if axis == 0 else None
        elif node.op in ("Slice", "Pad"):
            landed = axis
        return None if landed is None or landed < 0 else place._replace(axis=landed)

    def _is_local(self, node: Node, place: Place) -> bool:
        """Whether a node that keeps the axis treats each of its indices alike, and alone."""
        axis, get = place.axis, node.attributes.get
        shape = self._shape(node.writes[0])
        if node.op in ELEMENTWISE or node.op in ("Concat", "Gemm"):
            operands = node.inputs[2:] if node.op == "Gemm" else node.inputs
            plain = [name for name in operands if name and name not in self.places]
            return all(self._is_flat(name, axis - len(shape)) for name in plain)
        if node.op == "Slice":
            spans = self.flow.slices(node)
            size = self._shape(node.inputs[0])[axis]
            return spans is not None and (axis not in spans or keeps_all(spans[axis], size))
        if node.op == "Pad":
            pads = None if node.input(3) else self.flow.argument(node, 1, "pads")
            return pads is not None and not any(pads[axis :: len(shape)])
        if node.op in WINDOWED and axis > 0:
            kernel = get("kernel_shape") or self._shape(node.inputs[1])[2:]
            steps = [*kernel[axis - 2 : axis - 1], *get("strides", [])[axis - 2 : axis - 1]]
            pads = get("pads", [])[axis - 2 :: len(shape) - 2]
            return bool(kernel) and all(n == 1 for n in steps) and not any(pads)
        return not get("training_mode")

    def _is_flat(self, name: str, axis: int) -> bool:
        """Whether a tensor is the same all along ``axis``, which is counted from the end."""
        facts = self.flow.facts[name]
        if facts.fill is not None:
            return True
        return facts.shape is not None and (len(facts.shape) < -axis or facts.shape[axis] == 1)


def _reshaped(place: Place, before: Shape, after: Shape) -> Place | None:
    below = product((place.inner, *before[place.axis + 1 :]))
    above = product((*before[: place.axis], place.outer))
    for axis in range(len(after)):
        outer = quotient(above, product(after[:axis]))
        inner = quotient(below, product(after[axis + 1 :]))
        if outer is not None and inner is not None:
            return Place(axis, outer, inner)
    return None
