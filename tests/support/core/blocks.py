"""cocotb stimulus for blocks that never stall."""

import numpy as np
from cocotb.triggers import RisingEdge

from tidegate_hdl.bus import Access
from tidegate_hdl.protocol import pack


async def drive(dut, inputs, outputs, *, latency, delays=None):
    """Apply one item of each of ``inputs`` a cycle, and return what ``outputs`` are ``latency`` on.

    An input named in ``delays`` is applied that much later, and all are zero outside their items.
    Items change every cycle, so a block whose latency is not the one given cannot match its model.
    """
    count = len(next(iter(inputs.values())))
    changes = [[] for _ in range(count + latency + 1)]
    for name, items in inputs.items():
        port, previous = getattr(dut, name), 0
        port.value, mask = 0, (1 << len(port)) - 1
        for cycle, item in enumerate([*map(int, items), 0], (delays or {}).get(name, 0)):
            if item != previous:
                changes[cycle].append((port, item & mask))
            previous = item

    edge, ports, seen = RisingEdge(dut.clk), [getattr(dut, name) for name in outputs], []
    for writes in changes:
        for port, item in writes:
            port.value = item
        await edge
        seen.append([int(port.value) for port in ports])
    dtype = object if any(len(port) > 63 for port in ports) else np.int64
    return np.array(seen[latency:-1], dtype).T


async def write_on_bus(dut, region, halves, offset=0, *, rng=None, latency):
    """Write halfwords to a block's ``access``. With ``rng``, idle cycles of junk come between."""
    accesses = [{}, {"start": 1, "offset": offset}, {}]
    for index, half in enumerate(halves, offset):
        while rng and rng.random() < 0.1:
            accesses.append({"offset": index, "data": rng.integers(1 << 16)})
        accesses.append({"write": 1, "offset": index, "data": half})
    items = [pack(Access, {"region": region} | access) for access in [*accesses, {}]]
    await drive(dut, {"access": items}, [], latency=latency)
