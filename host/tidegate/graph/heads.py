"""Dense layers and activations that are better left on the host, in float32."""

from numpy.typing import NDArray

from tidegate.compiler import MAX_WIDTH
from tidegate.graph.node import Node
from tidegate.graph.operators import ELEMENTWISE, matrix_of
from tidegate.graph.recurrent import Recurrence

_MAGNIFYING = {"Log", "Reciprocal", "Sqrt", "Atanh", "Pow", "Div"}


def why_too_wide(w: NDArray) -> str | None:
    if max(w.shape) <= MAX_WIDTH:
        return None
    return f"{w.shape[1]}→{len(w)} is too wide for the device, which takes {MAX_WIDTH:,}"


def why_magnified(node: Node) -> str | None:
    """Where a Sigmoid or Tanh levels off, fp16 keeps too little for a logarithm to recover."""
    if node.op_type not in ("Sigmoid", "Tanh"):
        return None
    seen, pending = set(), [node.y]
    while pending:
        for reader in (tensor := pending.pop()).readers:
            op = reader.op_type
            if op in _MAGNIFYING and (op != "Div" or tensor is reader.input(1)):
                return f"the {op} after it needs more of its {node.op_type} than fp16 holds"
            passes = op in ELEMENTWISE or op.startswith("Reduce") or tensor in reader.moved
            if passes and reader not in seen:
                seen.add(reader)
                pending += reader.writes
    return None


def is_layer(node: Node) -> bool:
    return isinstance(node, Recurrence) or matrix_of(node) is not None
