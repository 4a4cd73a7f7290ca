"""What the host's software costs: the driver, the two simulated devices and the build."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import tidegate
from tidegate.network import LSTM
from tidegate.runtime.stream import Inputs
from tidegate_sim.model import ModelLink
from tidegate_sim.toolchain import verilator

from .core import cycles_spent
from .rows import Row, best_seconds
from .setting import Setting
from .workloads import layer, network_of, onnx_model, values

WIDTH = 128
_PUSHES = 20
_WORK = f"LSTM {WIDTH}→{WIDTH}"


class CannedLink(ModelLink):
    """Repeats the model's first reply to each size of exchange, leaving only the driver to time."""

    def __init__(self, config: tidegate.Config) -> None:
        super().__init__(config)
        self._replies: dict[tuple[int, int], bytes] = {}

    def exchange(self, request: bytes, reply_size: int) -> bytes:
        sizes = len(request), reply_size
        if sizes not in self._replies:
            self._replies[sizes] = super().exchange(request, reply_size)
        return self._replies[sizes]


def driver(setting: Setting) -> Iterator[Row]:
    """The driver alone, float32 in and out. Bytes are the fp16 inputs and results."""
    rng, steps, streams = setting.rng(), 256, 256
    x = values(rng, 10 * steps, streams, WIDTH)
    with tidegate.open(CannedLink(setting.config)) as device:
        program = device.load(network_of(layer(rng, LSTM, WIDTH, WIDTH)))
        runs = (lambda: program.run({"x": x[:steps]}), lambda: program.run({"x": x}))
        short, long = map(best_seconds, runs)
        megabytes = 2 * 2 * x[:steps].size / 1e6
        yield Row(f"{_WORK}, T=N=256", megabytes / short, "MB/s")
        yield Row("Ten times the length", long / short, "× the time")
        short, long = map(_peak_bytes, runs)
        yield Row("Ten times the length", long / short, "× the memory")
    yield from _pushes(setting)


def _pushes(setting: Setting) -> Iterator[Row]:
    """These files have no step for onnxruntime, and so all of the time is the library's own."""
    rng = setting.rng()
    only, step = layer(rng, LSTM, WIDTH, WIDTH), {"x": values(rng, 1, 1, WIDTH)}
    with tempfile.TemporaryDirectory() as folder:
        plain, with_state = Path(folder, "plain.onnx"), Path(folder, "state.onnx")
        plain.write_bytes(onnx_model(only))
        with_state.write_bytes(onnx_model(only, with_state=True))
        for work, model, outputs in (
            ("a network", network_of(only), None),
            ("a model file", plain, None),
            ("a file with state inputs and outputs", with_state, None),
            ("the same, leaving out its state outputs", with_state, ["y"]),
        ):
            with tidegate.open(CannedLink(setting.config)) as device:
                stream = device.load(model).stream(outputs=outputs)
                seconds = best_seconds(partial(_push, stream, step), budget=0.2) / _PUSHES
            yield Row(f"{_WORK}, a one-step push: {work}", seconds * 1e6, "µs")


def _push(stream: tidegate.Stream, step: Inputs) -> None:
    for _ in range(_PUSHES):
        stream.push(step)


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def simulators(setting: Setting) -> Iterator[Row]:
    """The "model" and "rtl" devices."""
    rng = setting.rng()
    network, x = network_of(layer(rng, LSTM, WIDTH, WIDTH)), values(rng, 2000, 1, WIDTH)
    with tidegate.open("model", config=setting.config) as device:
        program = device.load(network)
        seconds = best_seconds(lambda: program.run({"x": x}))
    yield Row(f'"model", {_WORK}, N=1', len(x) / seconds, "steps/s")

    program = setting.rtl.load(network)
    seconds = best_seconds(lambda: program.run({"x": x[:200]}))
    cycles = cycles_spent(setting.rtl, lambda: program.run({"x": x[:200]}))
    yield Row(f'"rtl", {_WORK}, N=1', cycles / seconds, "cycles/s")


def build(setting: Setting) -> Iterator[Row]:
    """Opening the "rtl" device in a new process, with Verilator already installed."""
    script = f"import tidegate; tidegate.open('rtl', config={setting.config.name!r}).close()"
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"TIDEGATE_CACHE": empty, "PATH": verilator().path}
        for work in ("With an empty cache", "A second time"):
            start = time.perf_counter()
            command = [sys.executable, "-c", script]
            subprocess.run(command, env=environment, check=True, capture_output=True)
            yield Row(work, time.perf_counter() - start, "s")
