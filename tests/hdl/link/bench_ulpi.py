"""cocotb tests of the ULPI link, against a PHY that answers slowly and takes the bus at random."""

import random

import cocotb
from cocotb.triggers import RisingEdge

from tidegate_sim.streams import start

START_CYCLES = 20


class Phy:
    """``packets`` are those that it was given whole, with the transmit command first."""

    def __init__(self, dut, rng, *, cuts_packets):
        self.dut, self.rng, self.cuts_packets = dut, rng, cuts_packets
        self.registers, self.packets, self.received = {4: 0x41, 10: 0x06}, [], []
        self.interrupted, self.cycles, self.line_state = set(), 0, 0

    async def cycle(self, dir=0, nxt=0, data=0):
        dut = self.dut
        dut.dir.value, dut.nxt.value, dut.data_i.value = dir, nxt, data
        await RisingEdge(dut.clk)
        assert dut.data_oe.value != dir
        self.cycles += 1
        return int(dut.data_o.value), int(dut.stp.value)

    async def interrupt(self, during):
        """Perhaps report the line's state, or receive a packet in either of its forms."""
        if self.rng.random() > 0.08:
            return False
        self.interrupted.add(during)
        packet = self.rng.randbytes(self.rng.choice([0, 1, 3]))
        at_once = bool(packet) and self.rng.random() < 0.5
        await self.cycle(1, at_once, 0xEE)
        self.line_state = self.rng.randrange(4)
        event = 0x0C | self.line_state
        await self.cycle(1, 0, event | 0x10 * bool(packet))
        for byte in packet:
            await self.cycle(1, 1, byte)
        if self.rng.random() < 0.5:
            await self.cycle(1, 0, event)
        await self.cycle()
        assert self.dut.utmi_line_state.value == self.line_state
        self.received += [packet] * bool(packet)
        return True

    async def run(self):
        while True:
            if await self.interrupt("idle"):
                continue
            command, stp = await self.cycle()
            assert not stp and command >> 6 != 3
            if command:
                assert self.cycles > START_CYCLES
                await self.serve(command)

    async def serve(self, command):
        taken, offered, writes = [], command, command >> 6 == 2
        while True:
            may_cut = writes or not taken or self.cuts_packets
            if may_cut and await self.interrupt((writes, min(len(taken), 2))):
                return
            nxt = self.rng.random() < 0.6 and not (writes and len(taken) == 2)
            byte, stp = await self.cycle(nxt=nxt)
            if stp:
                assert offered is None and byte == 0
                break
            assert offered in (None, byte), "a byte must stay until it is taken"
            offered = None if nxt else byte
            taken += [byte] * nxt
        if writes:
            _, self.registers[command & 0x3F] = taken
        else:
            self.packets.append(bytes(taken))


async def until(dut, signal, level):
    await RisingEdge(dut.clk)
    while signal.value != level:
        await RisingEdge(dut.clk)


async def listen(dut, received):
    was_active = False
    while True:
        await RisingEdge(dut.clk)
        active = bool(dut.utmi_rx_active.value)
        if active and not was_active:
            received.append(b"")
        if dut.utmi_rx_valid.value:
            assert active and was_active
            received[-1] += bytes([int(dut.utmi_rx_data.value)])
        was_active = active


async def transmit(dut, packet):
    dut.utmi_tx_valid.value = 1
    for byte in packet:
        dut.utmi_tx_data.value = byte
        await until(dut, dut.utmi_tx_ready, 1)
    dut.utmi_tx_valid.value = 0
    await until(dut, dut.utmi_busy, 1)
    await until(dut, dut.utmi_busy, 0)


@cocotb.test(timeout_time=200, timeout_unit="us")
@cocotb.parametrize(cuts_packets=[False, True])
async def packets_and_settings_survive_interruptions(dut, cuts_packets):
    rng, sent, received = random.Random(0), [], []
    phy = Phy(dut, rng, cuts_packets=cuts_packets)
    await start(dut)
    cocotb.start_soon(phy.run())
    cocotb.start_soon(listen(dut, received))
    for _ in range(120):
        speed, termination, mode = rng.randrange(2), rng.randrange(2), rng.choice([0, 0, 2])
        dut.utmi_xcvr_select.value, dut.utmi_term_select.value = speed, termination
        dut.utmi_op_mode.value = mode
        await until(dut, dut.utmi_busy, 0)
        assert phy.registers == {4: 0x40 | speed | termination << 2 | mode << 3, 10: 0}
        packet = rng.randbytes(rng.choice([1, 2, 3, 9]))
        sent.append(b"\x40" + packet if mode else bytes([0x40 | packet[0] % 16]) + packet[1:])
        await transmit(dut, packet)

    assert len(phy.received) > 50 and received[: len(phy.received) - 1] == phy.received[:-1]
    assert {"idle", (True, 0), (True, 1), (True, 2), (False, 0)} <= phy.interrupted
    if cuts_packets:
        remaining = iter(sent)
        assert 30 < len(phy.packets) < len(sent) and all(p in remaining for p in phy.packets)
    else:
        assert phy.packets == sent
