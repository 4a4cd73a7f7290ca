"""One recurrent layer of a ``Network`` as a model of its own, for onnxruntime to run."""

from collections.abc import Callable

import numpy as np

from tidegate.graph.partition import partition
from tidegate.graph.translation import Translation
from tidegate.network import GRU, LSTM, RNN, Recurrent
from tidegate.readers import idioms
from tidegate.readers.onnx_builder import Builder
from tidegate.reference import ReferenceProgram
from tidegate.runtime.engine import Values
from tidegate.runtime.program import Program


def in_onnxruntime(layer: Recurrent) -> Callable[[Values], Values]:
    """A function from ``x``, ``cont``, ``mask`` and each part of the state to ``y`` and each part's
    ``next_PART``."""
    assert isinstance(layer, LSTM | GRU | RNN)
    builder = Builder()
    x = builder.input("x", ["T", "N", layer.input_width])
    state = {part: builder.input(part, ["N", n]) for part, n in layer.state_widths.items()}
    cont, mask = builder.input("cont", ["T", "N"]), builder.input("mask", ["T", "N"], np.bool_)
    results = idioms.recurrent(builder, layer, x, state, mask=mask, cont=cont)
    names = ["y", *(f"next_{part}" for part in state)]
    model = builder.model(dict(zip(names, results, strict=True)))
    graph = partition(Translation(model), on_host=[layer.name])
    return Program(graph, ReferenceProgram).run  # the graph has no network left to load
