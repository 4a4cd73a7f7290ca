"""Faults to plant in the gateware, each with the quick test that must catch it."""

from typing import NamedTuple

ELEMENT = "hdl/array/test_element.py"
ARRAY = "hdl/array/test_systolic.py::test_array[6-1-0-16]"
LANED_ARRAY = "hdl/array/test_systolic.py::test_array[2-4-1-24]"
ACTIVATION = "hdl/cell/test_activation.py"
CELL = "hdl/cell/test_cell.py"
WIDENER = "hdl/test_sweeps.py::test_the_widener_on_every_input"
NARROWER = "hdl/test_sweeps.py::test_the_narrower_round_every_power_of_two_and_every_kind_of_tie"
ROUNDER = "hdl/test_sweeps.py::test_the_rounder_at_every_value_and_every_tie"
INTERPOLATOR = "hdl/test_sweeps.py::test_the_interpolator_is_within_its_bound_and_monotonic"
CORE = "hdl/test_core.py::test_core[6]"
PROGRAMS = "hdl/test_programs.py"
FETCHER = "hdl/test_fetcher.py::test_fetcher[small]"
NETLIST = "fpga/test_netlist.py"
ENDPOINT = "hdl/ethernet/test_endpoint.py"


class Fault(NamedTuple):
    """Replace the one ``right`` in a source file with ``wrong``."""

    path: str
    name: str
    right: str
    wrong: str
    caught_by: str


def in_module(module, caught_by, faults, package="hdl/tidegate_hdl"):
    return [Fault(f"{package}/{module}.py", name, *faults[name], caught_by) for name in faults]


# fmt: off
FAULTS = [
    *in_module("recoders", WIDENER, {
        "subnormals get a hidden bit": ("Cat(self.i.fraction, normal)", "Cat(self.i.fraction, 1)"),
        "infinity is a number": ("~exponent.all()", "exponent >= 0"),
    }),
    *in_module("array/element", ELEMENT, {
        "a product loses its sign": ("weight.sign ^ operand.sign", "weight.sign"),
        "products are truncated": ("ring[-1] & reached[0] ^ p.negative", "p.negative"),
        "a large product is rounded by its top": ("ring[-1] & reached[0]", "ring[-1]"),
        "a sum drops its carry": ('("high", self.i.carry)', '("high", 0)'),
        "the first lane's increment is lost": ("Cat(self.i.owed,", "Cat(0,"),
        "the top nibble is lost": (" | product[_PRODUCT_BITS:]", ""),
        "a product in LUTs turns the wrong way": ("rotate_left(4)", "rotate_right(4)"),
    }),
    *in_module("lut_multiplier", ELEMENT, {
        "a row loses its top bit": ("len(self.a) + len(digit)]", "len(self.a) + 1]"),
    }),
    *in_module("array/accumulator", LANED_ARRAY, {
        "the last lane's carry is lost": ("partial.high + partial.carry", "partial.high"),
        "a clear keeps the high half": ("Mux(keep,", 'Mux(keep | (half == "high"),'),
    }),
    *in_module("array/weights", LANED_ARRAY, {
        "the last row's top third is its first": ("p.quarter[1], third", "p.quarter[1], first"),
        "the last row overwrites the others": ("guest, _in_top_quarter(address)", "guest, address"),
    }),
    *in_module("array/column", ARRAY, {
        "rows share an enable": ("local.enables[row]", "local.enables[row & 2]"),
        "a load reaches two columns": ("rail.targets[0]", "rail.targets[:2].any()"),
    }),
    *in_module("array/systolic", ARRAY, {
        "a drain may start with the odd arm": ("~draining & ~odd", "~odd"),
        "every row counts": ("self.counted[row] & ", ""),
    }),
    *in_module("array/loader", ARRAY, {
        "idle cycles move a load on": ("m.Elif(p.write)", "m.Else()"),
    }),
    *in_module("delay_line", CELL, {
        "a long delay is a cycle short": ("self._depth - 1", "self._depth - 2"),
    }),
    *in_module("cell/narrower", NARROWER, {
        "negative ties round toward zero": (" | size[: n - 1].all()", ""),
        "rounding up to a new exponent gives zero": ("p.size | carried", "p.size | 0 & carried"),
    }),
    *in_module("cell/activation", INTERPOLATOR, {
        "the table's output is truncated": ("centre, rise[0])", "centre, p.negative)"),
        "the table wraps far out": ("p.excess.any()", "p.excess[:-2].any()"),
    }),
    *in_module("cell/activation", ACTIVATION, {
        "a sigmoid passes on an overflow": ("p.identity & p.over", "p.over"),
    }),
    *in_module("cell/clamp", ACTIVATION, {
        "a value just below its bound passes": ("(value - low)[-1]", "(value - low + 1)[-1]"),
        "a bound short of the end overflows": (" & p.open_ends.bit_select(p.negative, 1)", ""),
    }),
    *in_module("cell/clamp", CELL, {
        "the range check is a bit too wide": ("value[WIDE_BITS - 1 :]", "value[WIDE_BITS:]"),
    }),
    *in_module("cell/product", CELL, {
        "products round down": ("p.lowest, quarter", "p.lowest, ~quarter"),
    }),
    *in_module("cell/cell", CELL, {
        "1 - f overflows unseen": ("p.blend & exceeds(p.complement)", "0"),
        "f times the state overflows unseen": ("exceeds(keep.o)", "0"),
        "a blend overflows unseen": (" | exceeds(p.y)", ""),
        "a blend saturates silently": (" | (p.saturated & p.blend)", ""),
    }),
    *in_module("cell/rounder", ROUNDER, {
        "ties round away from zero": ("(p.sticky | p.significand[0])", "1"),
        "low bits cannot break a tie": ("p.sticky | shifted", "shifted"),
        "subnormals round as normals": ("p.exponent[0] & p.significand[-1]", "p.exponent[0]"),
    }),
    *in_module("cell/bias", PROGRAMS, {
        "a bias drops its carry": ("p.high, p.low[HALF_BITS]", "p.high, p.low[HALF_BITS] & 0"),
        "half of a parked sum is lost": ("parking.replicate(halves)", "parking"),
        "gates rotate the wrong way": ("(n + places)", "(n - places)"),
    }),
    *in_module("datapath", PROGRAMS, {
        "an operand on its limit is past it": ("as_value()[:-1])", "as_value()[:-1] - 1)"),
        "the last lane is not checked": ("p.faults.any()", "p.faults[:3].any()"),
        "a held step emits results": ("p.emit & p.live", "p.emit"),
        "a held step overflows": ("p.live & p.overflow", "p.valid & p.overflow"),
        "unwritten saturations count": ("p.write_state & p.sat", "p.valid & p.sat"),
    }),
    *in_module("stores", PROGRAMS, {
        "the host reads the next entry": ("host.read, host.address", "host.read, host.address + 1"),
    }),
    *in_module("control/walkers", PROGRAMS, {
        "a walk is one operand short": ("(config.lanes + 1)", "(config.lanes + 2)"),
        "a walk's last beat reads every lane": ("last_lane >= lane", "last_lane >= 0"),
        "bias addresses are off by one": ("a=address,", "a=address + 1,"),
        "streams share their parking": ("park_address + context.park_base", "park_address"),
        "streams share their state": ("drain.state_address + context.base", "drain.state_address"),
        "a reset keeps the state": (" & ~context.reset", ""),
        "a held step writes state": ("drain.write_state & ~held", "drain.write_state"),
        "sums outlive a step": (" | self.last_instruction", ""),
    }),
    *in_module("control/turns", PROGRAMS, {
        "a held step swaps banks": ("(step != Step.HOLD) & ", ""),
        "a resumed step swaps banks": (" & ~settings.resumes[0]", ""),
        "a run starts where the last ended": ("self.run.start | ", ""),
    }),
    *in_module("control/frames", PROGRAMS, {
        "frames overwrite each other": ("stored.slot + 1", "stored.slot"),
        "each half of a wide input is an input": (" & (~wide | second)", ""),
    }),
    *in_module("control/pacer", PROGRAMS, {
        "instructions are a cycle short": ("cycles - 3", "cycles - 4"),
        "programs start at 0": ("Mux(first, first_index,", "Mux(first, 0,"),
    }),
    *in_module("control/registers", PROGRAMS, {
        "a fault outlives its run": ("~restart & (flag | event)", "flag | event"),
        "units count past an overflow": (" & ~overflow", ""),
    }),
    *in_module("control/replies", PROGRAMS, {
        "an odd reply is not padded": ("self.pad & halves_in[0]", "0"),
    }),
    *in_module("control/pacer", CORE, {
        "a run ignores a full queue": (" & self.reply_room", ""),
    }),
    *in_module("control/parser", CORE, {
        "a read ignores a full queue": (" & self.reply_room", ""),
        "idle input is taken as a word": ("have.eq(i.ready & i.valid)",
                                          "have.eq(i.ready)"),
    }),
    *in_module("control/replies", CORE, {
        "a stalled word is replaced": (" & (self.o.ready | ~self.o.valid)", ""),
        "the queue says it is full too late": ("~level[-1]", "~level[-5:].all()"),
    }),
    *in_module("control/walkers", CORE, {
        "a reset leaves sums in the array": ("clear = Signal(init=1)", "clear = Signal()"),
    }),
    *in_module("core", CORE, {
        "a reset does not flush the datapath": ("init=self.flush_cycles", "init=2"),
        "a waiting reply is not busy": (" | ~replies.empty", ""),
    }),
    *in_module("ethernet/rgmii", ENDPOINT, {
        "the frame check is ignored": ("crc.match_detected & ", ""),
        "a runt is answered": (" & long_enough & ", " & "),
        "the PHY's error is ignored": (" & ~damaged", ""),
        "a late byte is sent as sound": ("check ^ spoiled", "check"),
    }),
    *in_module("ethernet/checksum", ENDPOINT, {
        "a checksum drops its carries": ("carry.eq(total[8])", "carry.eq(0)"),
    }),
    *in_module("ethernet/classifier", ENDPOINT, {
        "the IP header's sum is ignored": (" & header_adds_up", ""),
        "a datagram may run into the frame check": (" & cursor.complete", ""),
        "a broadcast source is answered": ("to_us & from_one & is_ip", "to_us & is_ip"),
        "UDP's length is not compared": (" & one_length", ""),
    }),
    *in_module("ethernet/directory", ENDPOINT, {
        "a ping overwrites one that waits": ("notes.of_ping & room", "notes.of_ping"),
        "the peer's port is not compared": ("for n in range(6)", "for n in range(2, 6)"),
        "a card that is kept is reused": ("[*held, errands.current.card]", "held[:2]"),
        "a ping's checksum drops its carry": (" + total[16]", ""),
    }),
    *in_module("ethernet/composer", ENDPOINT, {
        "the gap is a byte short": ("Signal(tail_bytes - 1,", "Signal(tail_bytes - 2,"),
    }),
    *in_module("link/ulpi", "hdl/link/test_transceivers.py::test_ulpi", {
        "a write that was cut counts": ("m.Elif(~self.dir)", "m.Else()"),
        "a packet that was cut goes on": ('("packet", "end")', '("packet", "packet")'),
    }),
    *in_module("datapath", PROGRAMS, {
        "every row's biases read as the first's": ('"rotation": row', '"rotation": 0'),
    }),
    *in_module("fetcher/player", FETCHER, {
        "every step has the same record": ("record + stride", "record"),
        "a script's own words count from the record": ("calling & cue.in_record", "calling"),
        "the registers are memory": ("asking_words & registers", "0"),
        "a low write lowers the mark": ("marking & higher", "marking"),
        "the mark is never lowered": ("mark.eq(0)", "mark.eq(mark)"),
        "a wipe is over once its words have left": ("writing, state.wiped)",
                                                    "writing, state.moved & wiping)"),
    }),
    *in_module("fetcher/mover", FETCHER, {
        "earlier replies are not waited for": ("self.quiet | ~answers", "1"),
        "padding is left in the port": ("padding.any()", "padding.all()"),
        "a stalled write is replaced": ("with m.If(o.ready):", "with m.If(1):"),
        "a wipe's read is left in the skid": ("m, self.abort,", "m, self.abort & 0,"),
        "data is taken for a command": (" & self.commands.at_opcode", ""),
        "a checksum takes stalls for words": ("checked | state.f", "state.from_memory | state.f"),
    }),
    *in_module("fetcher/checksum", FETCHER, {
        "a checksum starts from ones": ("remainder.eq(_BEFORE_ONES)", "remainder.eq(_ONES)"),
    }),
    *in_module("fetcher/countdown", FETCHER, {
        "a count borrows while it stalls": ("step & (low == 0))", "low == 0)"),
    }),
    *in_module("fetcher/skid", FETCHER, {
        "a stall loses the spare word": ("Mux(ready, i.payload, spare)", "i.payload"),
    }),
    *in_module("fetcher/fetcher", FETCHER, {
        "the memory is not told of an abort": ("memory.abort.eq(player.abort)",
                                               "memory.abort.eq(0)"),
    }),
    *in_module("control/one_hot", FETCHER, {
        "a fork leads both ways": (" & ~Cat(instead.values()).any()", ""),
    }),
    *in_module("control/parser", FETCHER, {
        "weights are poured to the very end": (" & plenty", ""),
        "a wipe leaves the inputs": (" | wipe.next_slot", ""),
        "a wipe stops half way": ("offset[exact_log2(self.wipe_cycles)]",
                                  "offset[exact_log2(self.wipe_cycles) - 1]"),
    }),
    *in_module("array/loader", FETCHER, {
        "a wipe leaves a column's weights": ('"everywhere"), -1,', '"everywhere"), 1,'),
    }),
    *in_module("core", FETCHER, {
        "each RUN of a script starts the status again": ("Mux(fetcher.calling,", "Mux(0,"),
    }),
    *in_module("ecp5", NETLIST, package="fpga/tidegate_fpga", faults={
        "a byte is never written": ("Const(0b11, 4)", "Const(0b01, 4)"),
        "a pair shares its strobe": ("high.write.replicate(2)", "low.write.replicate(2)"),
        "a RAM's output never waits": ('f"i_OCE{name}": enable', 'f"i_OCE{name}": 1'),
        "contents are packed too close": ("word << 20 * n", "word << 18 * n"),
        "b takes the sign of a": ("multiplier.b.shape().signed", "multiplier.a.shape().signed"),
    }),
    *in_module("ecp5_logic", NETLIST, package="fpga/tidegate_fpga", faults={
        "a chain takes its neighbour's carry": ("a & b & ~c & ~d", "a & b"),
        "the last row is not added": ("a & b & c & d", "0"),
        "a selector's halves are swapped": ("halves[0], i_ALUT=halves[1]",
                                            "halves[1], i_ALUT=halves[0]"),
    }),
]
# fmt: on
