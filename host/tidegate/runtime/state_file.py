"""A stream's state in a file: the shapes of each layer's arrays, then their float64 values."""

from math import prod
from pathlib import Path

import numpy as np

from tidegate_hdl.errors import InputError

from ..network import LSTMState
from . import files
from .memory import State

MAGIC, VERSION = b"TGST", 1


def save(path: Path, state: State) -> None:
    parts = {name: list(v) if isinstance(v, LSTMState) else [v] for name, v in state.items()}
    shapes = {name: [array.shape for array in arrays] for name, arrays in parts.items()}
    payload = b"".join(a.astype("<f8").tobytes() for arrays in parts.values() for a in arrays)
    files.write(path, MAGIC, VERSION, shapes, payload)


def load(path: Path) -> State:
    shapes, payload = files.read(path, MAGIC, VERSION, "state")
    state: State = {}
    try:
        values = np.frombuffer(payload, "<f8")
        for name, layer_shapes in shapes.items():
            arrays = []
            for shape in layer_shapes:
                taken, values = np.split(values, [prod(map(int, shape))])
                arrays.append(taken.reshape(shape))
            state[name] = arrays[0] if len(arrays) == 1 else LSTMState(*arrays)
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} does not hold the arrays that it describes") from error
    return state
