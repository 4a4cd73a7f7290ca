"""Train the demo's network, in plain float32: ``python -m tidegate.demo.train``.

It takes a few minutes of one core, and knows nothing of fp16 or of the device.
"""

import numpy as np

from tidegate_hdl.extras import extra

from . import morse
from .reader import WEIGHTS

with extra("torch"):
    import torch

UNITS = 128
BATCH, FRAMES = 32, 200
UPDATES = 3000
SNR_DB = (-8, 6)


def random_text(rng: np.random.Generator, length: int) -> str:
    """Words of random characters, so that the network cannot lean on a language."""
    words = (rng.choice(list(morse.CODE), rng.integers(1, 7)) for _ in range(length))
    return " ".join(map("".join, words))[:length].strip()


def examples(rng: np.random.Generator, frames: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Spectrograms ``[frames, BATCH, bands]`` and labels, each stream from one sender."""
    inputs: list[np.ndarray] = []
    labels = []
    while len(inputs) < BATCH:
        snr_db = rng.uniform(*SNR_DB) + (rng.exponential(10) if rng.random() < 0.15 else 0)
        sent = morse.transmit(random_text(rng, frames // 25), snr_db, rng)
        if len(sent.labels) >= frames:
            inputs.append(morse.spectrogram(sent.audio)[:frames])
            labels.append(sent.labels[:frames])
    return torch.from_numpy(np.stack(inputs, 1)), torch.from_numpy(np.stack(labels, 1))


def train() -> dict[str, torch.Tensor]:
    """The weights, as ``morse_reader`` names them."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    lstm = torch.nn.LSTM(morse.BANDS.stop - morse.BANDS.start, UNITS)
    head = torch.nn.Linear(UNITS, len(morse.SYMBOLS))
    parameters = [*lstm.parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, UPDATES, pct_start=0.1)

    while schedule.last_epoch < UPDATES:
        inputs, labels = examples(rng, 4 * FRAMES)
        state = None  # carried across updates, so that the network learns to run without end
        for x, y in zip(inputs.split(FRAMES), labels.split(FRAMES), strict=True):
            hidden, state = lstm(x, state)
            state = tuple(part.detach() for part in state)
            loss = torch.nn.functional.cross_entropy(head(hidden).flatten(0, 1), y.flatten())
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 0.5)
            optimiser.step()
            schedule.step()
        if schedule.last_epoch % 100 == 0:
            print(f"update {schedule.last_epoch}: loss {loss.item():.4f}", flush=True)

    w, r, bias, recurrent_bias, head_w, head_bias = (part.detach() for part in parameters)
    return {"w": w, "r": r, "bias": bias + recurrent_bias, "head_w": head_w, "head_bias": head_bias}


if __name__ == "__main__":
    np.savez(WEIGHTS, allow_pickle=False, **{k: v.numpy() for k, v in train().items()})
