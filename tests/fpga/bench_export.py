"""cocotb tests of the exported Verilog, through cocotbext-axi's bus models."""

import logging
import random

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext import axi

import tidegate
from tidegate_hdl import protocol
from tidegate_hdl.axi.registers import Control, Flags, Interrupts, Register
from tidegate_hdl.config import CONFIGS
from tidegate_hdl.protocol import Opcode, Region

TIMEOUT = {"timeout_time": 80, "timeout_unit": "us"}
OUTPUTS = (
    *("irq", "s_axis_tready", "m_axis_tdata", "m_axis_tvalid", "m_axis_tlast"),
    *(f"s_axil_{name}" for name in ("awready", "wready", "bresp", "bvalid")),
    *(f"s_axil_{name}" for name in ("arready", "rdata", "rresp", "rvalid")),
)
IDENTITY = protocol.pack(protocol.Identity, protocol.identity(CONFIGS["tiny"])).to_bytes(
    protocol.size_bytes(protocol.Identity), "little"
)
READ_IDENTITY = protocol.header(Opcode.READ, len(IDENTITY) // 4, Region.IDENTITY)
REPLIED, FAULT = (protocol.pack(Interrupts, {name: 1}) for name in ("replied", "fault"))


class AxiLink:
    """A link as a user would write one for a DMA, with every channel pausing at random."""

    def __init__(self, dut):
        self.dut = dut
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        clocking = dut.aclk, dut.aresetn, False
        commands, replies = (axi.AxiStreamBus.from_prefix(dut, n) for n in ("s_axis", "m_axis"))
        self.source = axi.AxiStreamSource(commands, *clocking, byte_lanes=4)
        self.sink = axi.AxiStreamSink(replies, *clocking, byte_lanes=4)
        self.lite = axi.AxiLiteMaster(axi.AxiLiteBus.from_prefix(dut, "s_axil"), *clocking)

    async def start(self):
        self.dut.aresetn.value = 0
        Clock(self.dut.aclk, 10, unit="ns").start(start_high=False)
        await ClockCycles(self.dut.aclk, 2)
        self.dut.aresetn.value = 1
        cocotb.start_soon(self._forbid_x())
        return self

    def pause(self, *channels):
        for channel in channels:
            channel.set_pause_generator(iter(lambda: random.random() < 0.4, None))

    async def _forbid_x(self):
        outputs = [getattr(self.dut, name) for name in OUTPUTS]
        while True:
            await RisingEdge(self.dut.aclk)
            for output in outputs:
                assert output.value.is_resolvable, f"{output._name} is {output.value}"

    async def flags(self):
        return protocol.unpack(Flags, await self.lite.read_dword(Register.FLAGS))

    async def transfer(self, request, reply_size):
        await self.lite.write_dword(Register.REPLY_WORDS, reply_size // 4)
        await self.source.send(bytes(request))
        reply = bytes((await self.sink.recv()).tdata) if reply_size else b""
        await self.source.wait()
        assert len(reply) == reply_size
        return reply

    async def soft_reset(self):
        await self.lite.write_dword(Register.CONTROL, protocol.pack(Control, {"reset": 1}))

    exchange = resume(transfer)
    reset = resume(soft_reset)

    def close(self):
        pass


@cocotb.test(**TIMEOUT)
async def the_driver_gets_the_models_bits(dut):
    rng = np.random.default_rng(0)
    lstm = tidegate.LSTM(
        "lstm", ["x"], w=rng.normal(size=(20, 3)), r=rng.normal(size=(20, 5)), bias=rng.random(20)
    )
    gru = tidegate.GRU("gru", ["lstm"], w=rng.normal(size=(9, 5)), r=rng.normal(size=(9, 3)))
    network = tidegate.Network({"x": 3}, [lstm, gru], ["gru"])
    x = rng.normal(size=(3, 2, 3))

    def run(link):
        with tidegate.open(link, config="tiny") as device:
            return device.load(network).run({"x": x})["gru"].tobytes()

    if hasattr(dut, "m_axi_arvalid"):
        bus = axi.AxiBus.from_prefix(dut, "m_axi")
        axi.AxiRam(bus, dut.aclk, dut.aresetn, reset_active_level=False, size=1 << 32)
    link = await AxiLink(dut).start()
    link.pause(link.source, link.sink)
    assert await bridge(run)(link) == run("model")


@cocotb.test(**TIMEOUT)
async def registers_read_write_and_refuse(dut):
    link = await AxiLink(dut).start()
    lite, write, read = link.lite, link.lite.write_if, link.lite.read_if
    link.pause(write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel)
    assert (await lite.read(Register.IDENTITY, len(IDENTITY))).data == IDENTITY
    await lite.write_dword(Register.REPLY_WORDS, 0x11223344)
    assert (await lite.write(Register.REPLY_WORDS + 1, b"\xaa")).resp == axi.AxiResp.OKAY
    assert await lite.read_dword(Register.REPLY_WORDS) == 0x1122AA44
    assert await lite.read_dword(Register.INTERRUPT_ENABLE) == 0
    control = await lite.read(Register.CONTROL, 4)
    assert (control.data, control.resp) == (bytes(4), axi.AxiResp.OKAY)
    assert (await lite.write(Register.FLAGS, bytes(4))).resp == axi.AxiResp.SLVERR
    assert (await lite.read(0x3C, 4)).resp == axi.AxiResp.SLVERR


@cocotb.test(**TIMEOUT)
async def the_end_of_a_reply_interrupts_once_enabled(dut):
    link = await AxiLink(dut).start()
    assert await link.transfer(READ_IDENTITY, len(IDENTITY)) == IDENTITY
    assert await link.lite.read_dword(Register.INTERRUPT_PENDING) == REPLIED
    assert not dut.irq.value
    await link.lite.write_dword(Register.INTERRUPT_ENABLE, REPLIED)
    await link.lite.write_dword(Register.INTERRUPT_PENDING, FAULT)
    assert dut.irq.value
    await link.lite.write_dword(Register.INTERRUPT_PENDING, REPLIED)
    await ClockCycles(dut.aclk, 2)
    assert not dut.irq.value


@cocotb.test(**TIMEOUT)
async def reset_clears_a_fault_a_stalled_reply_and_half_a_command(dut):
    link = await AxiLink(dut).start()
    await link.lite.write_dword(Register.INTERRUPT_ENABLE, FAULT)
    link.sink.pause = True
    unknown = bytes([0xFF] * 8)
    await link.transfer(unknown + READ_IDENTITY + protocol.header(Opcode.WRITE, 9, Region.STATE), 0)
    await ClockCycles(dut.aclk, 30)
    assert await link.flags() == {"busy": 1, "fault": 1, "memory_error": 0}
    assert dut.irq.value and dut.m_axis_tvalid.value

    await link.soft_reset()
    link.sink.pause = False
    assert await link.transfer(READ_IDENTITY, len(IDENTITY)) == IDENTITY
    await ClockCycles(dut.aclk, 30)
    assert await link.flags() == {"busy": 0, "fault": 0, "memory_error": 0}
    assert not dut.irq.value
