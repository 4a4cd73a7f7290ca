"""A small amplifier in PyTorch, and its weights in each trainer's layout."""

import numpy as np
import torch


class Amplifier(torch.nn.Module):
    def __init__(self, kind, inputs=1, units=5, layers=1, bias=True):
        super().__init__()
        torch.manual_seed(0)
        self.rec = getattr(torch.nn, kind)(inputs, units, layers)
        self.lin = torch.nn.Linear(units, 1, bias)
        self.start = tuple(torch.randn(2, layers, 1, units))  # h and c, for the layout with them
        self.requires_grad_(False)

    def play(self, x, from_start=False):
        start = [part.expand(-1, x.shape[1], -1) for part in self.start] if from_start else None
        return self.lin(self.rec(torch.as_tensor(x, dtype=torch.float32), start)[0]).numpy()


def _sizes(model):
    return {key: getattr(model.rec, key) for key in ("input_size", "hidden_size", "num_layers")}


def _state_dict(model, prefix=""):
    return {prefix + key: value.tolist() for key, value in model.state_dict().items()}


def simple_rnn(model, skip=1):
    settings = {"model": "SimpleRNN", "skip": skip, "unit_type": type(model.rec).__name__}
    settings["bias_fl"] = model.lin.bias is not None
    return {"model_data": settings | _sizes(model), "state_dict": _state_dict(model)}


def rec_net(*models):
    blocks = {
        str(index): {"block_type": type(model.rec).__name__} | _sizes(model)
        for index, model in enumerate(models)
    }
    weights = {}
    for number, model in enumerate(models, 1):
        weights |= _state_dict(model, f"layers.block_{number}.")
    return {"model_data": {"model": "RecNet", "skip": 0}, "blocks": blocks, "state_dict": weights}


def rtneural(model, **settings):
    layers, units = [], model.rec.hidden_size
    for w, r, bias, second in model.rec.all_weights:
        if isinstance(model.rec, torch.nn.LSTM):
            weights = [w.T, r.T, bias + second]
        else:  # the first two gates change places
            order = np.r_[units : 2 * units, :units, 2 * units : 3 * units]
            weights = [w[order].T, r[order].T, torch.stack([bias[order], second[order]])]
        layers.append((type(model.rec).__name__.lower(), weights))
    layers.append(("dense", [model.lin.weight.T, model.lin.bias]))
    listed = [
        {"type": kind, "activation": "", "weights": [each.tolist() for each in weights]}
        for kind, weights in layers
    ]
    return {"in_shape": [None, None, model.rec.input_size], "layers": listed, **settings}


def nam(model, **settings):
    parts = []
    for (w, r, bias, second), h, c in zip(model.rec.all_weights, *model.start, strict=True):
        parts += [torch.cat([w, r], 1), bias + second, h, c]
    weights = torch.cat([part.flatten() for part in (*parts, model.lin.weight, model.lin.bias)])
    return {
        "architecture": "LSTM",
        "config": _sizes(model),
        "weights": weights.tolist(),
        **settings,
    }
