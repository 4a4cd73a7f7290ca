"""Exporting a torch module to ONNX, with seeded weights."""

import pytest
import torch
from torch import nn

from support.onnx_models import noise

EXPORTERS = pytest.mark.parametrize(
    "dynamo", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["script", "dynamo"]
)


class Model(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x, h=None, c=None):
        return self.function(*self.parts, *(each for each in (x, h, c) if each is not None))


def export(folder, model, inputs, dynamo, axes=None, **options):
    """``axes`` lists the dynamic axes of each input."""
    for seed, parameter in enumerate(model.parameters()):
        parameter.data = torch.from_numpy(noise(*parameter.shape, seed=seed) / 3)
    dynamic = {}
    if axes and dynamo:
        dynamic["dynamic_shapes"] = [
            dict.fromkeys(axes[name], torch.export.Dim.AUTO) for name in inputs
        ]
    elif axes:
        dynamic["dynamic_axes"] = {k: {a: f"{k}{a}" for a in v} for k, v in axes.items()}
    path, arguments = folder / "model.onnx", tuple(map(torch.from_numpy, inputs.values()))
    torch.onnx.export(
        model.eval(),
        arguments,
        path,
        input_names=[*inputs],
        dynamo=dynamo,
        verbose=False,
        **dynamic | options,
    )
    return path
