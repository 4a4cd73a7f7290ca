"""ONNX files. Recurrent layers and their dense neighbours go to the device; the rest stays here.

``parse`` works out shapes and folds constants, ``loops`` and ``rewrite`` turn spelled-out cells
into recurrent nodes, ``fusion`` gathers those into networks, and ``schedule`` orders the result.
"""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from tidegate.graph.interface import Interface
from tidegate.graph.parse import parse
from tidegate.graph.rewrite import roll_up_cells
from tidegate.graph.runtime import one_line
from tidegate.graph.schedule import schedule
from tidegate.graph.translation import Translation
from tidegate.readers.onnx.file import TensorReader, load
from tidegate.runtime.description import Graph
from tidegate_hdl.errors import Error, ModelFileError

# ONNX leaves most of its rules to the runtime, so a damaged file can break any pass.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def read(path: Path) -> Graph:
    return partition(None, path)


def partition(translation: Translation | None, path: Path) -> Graph:
    try:
        with np.errstate(all="ignore"):  # weights that are not finite are refused by name, later
            flow = parse(
                ir.to_proto(translation.model) if translation else load(path),
                TensorReader(path.parent),
            )
            roll_up_cells(flow)
            interface = Interface(flow)
            outputs = interface.outputs()
            states = {output.name for output in outputs if output.state}
            steps = schedule(flow, states, interface.sequences)
        return Graph(interface.inputs(), outputs, steps, unstreamable=interface.unstreamable())
    except Error as error:
        raise type(error)(f"{path}: {one_line(error)}") from error
    except _DAMAGE as error:
        raise ModelFileError(f"{path}: not a valid ONNX model ({one_line(error)})") from error
