"""How each of Keras's layers is written in ONNX."""

from tidegate.readers.keras.call import Handler
from tidegate.readers.keras.layers import (
    activations,
    attention,
    core,
    merging,
    normalization,
    recurrent,
    shaping,
    windows,
)

LAYERS: dict[str, Handler] = {
    **activations.LAYERS,
    **attention.LAYERS,
    **core.LAYERS,
    **merging.LAYERS,
    **normalization.LAYERS,
    **recurrent.LAYERS,
    **shaping.LAYERS,
    **windows.LAYERS,
}

ALONG_LAST_AXIS = ("Dense", "Activation", "ReLU", "LeakyReLU", "ELU", *core.DROPOUTS)
"""Layers that give the same result with or without TimeDistributed around them."""
