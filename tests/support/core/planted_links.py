"""Faults to plant in the sessions, the UART, the AXI ports and round the Ethernet endpoint."""

from .planted import ENDPOINT, in_module

DATAGRAM = "hdl/link/test_datagram.py::test_"
STRANGER = DATAGRAM + "another_is_told_that_it_is_busy_and_even_with_the_token_disturbs_nothing"
HEIR = DATAGRAM + "no_reply_of_one_session_goes_to_the_next"
DAMAGED = DATAGRAM + "a_sound_packet_in_a_damaged_frame_is_ignored"
MANAGEMENT = "hdl/ethernet/test_management.py"
UART = "hdl/link/test_transceivers.py::test_uart"
EXPORT = "fpga/test_export.py::test_icarus_passes_the_axi_benches_with_no_x"
BOARDS = "fpga/test_boards.py::test_"
DELAYS = BOARDS + "each_phy_gets_its_delays_and_straps[ecpix5-85f-80-0-4]"
ADDRESS = BOARDS + "the_address_is_only_the_contents_of_luts_so_a_seed_holds_for_every_address"
MACS = BOARDS + "boards_with_different_addresses_have_different_local_unicast_macs"
CLOCKS = BOARDS + "each_clock_is_declared_and_each_budget_names_pins[colorlight-i9-ethernet]"

# fmt: off
FAULTS = [
    *in_module("link/session", STRANGER, {
        "a stranger with the token is heard": (" & matches & self.from_peer", " & matches"),
    }),
    *in_module("link/framed", HEIR, {
        "a session's replies outlive it": ("cleared(in_link(transmitter))", "in_link(transmitter)"),
    }),
    *in_module("link/datagram", DAMAGED, {
        "a damaged frame's packet counts": ("sound.eq(datagrams.intact)", "sound.eq(1)"),
    }),
    *in_module("link/uart", UART, {
        "a glitch is a start bit": ("(left == _FRAME_BITS) & line", "0"),
        "bits are sampled at their ends": ("(1 << _PHASE_BITS - 1) + 2 * self.step", "0"),
    }),
    *in_module("axi/lite", EXPORT, {
        "a write ignores its strobes": ("(lane & bus.awready)", "bus.awready"),
        "every address can be read": ("Mux(self.readable, OKAY, SLVERR)", "OKAY"),
    }),
    *in_module("axi/system", EXPORT, {
        "an interrupt needs no enable": ("(pending & enable).any()", "pending.any()"),
    }),
    *in_module("ethernet/cursor", ENDPOINT, {
        "IP options end a byte early": ("options == 1", "options == 2"),
    }),
    *in_module("ethernet/endpoint", ENDPOINT, {
        "every sender is the peer": ("from_peer.eq(directory.from_peer)", "from_peer.eq(1)"),
    }),
    *in_module("ethernet/speed", ENDPOINT, {
        "100 Mbit/s is taken for gigabit": ("_BETWEEN_HZ = 56e6", "_BETWEEN_HZ = 20e6"),
    }),
    *in_module("ethernet/management", MANAGEMENT, {
        "the PHY's reset is half as long": ("time.phase < _WAITING", "time.phase < 1"),
        "a write to the PHY is a read": ("_WRITE = 0b0101", "_WRITE = 0b0110"),
    }),
    *in_module("ethernet/pins", DELAYS, {
        "the transmit clock has no delay": ("self.phy.tx_delay_ns", "self.phy.rx_delay_ns"),
    }),
    *in_module("ethernet/port", ADDRESS, {
        "the address is backwards": ("(self.address.ip)", "(self.address.ip[::-1])"),
    }),
    *in_module("ethernet/fixed_word", ADDRESS, {
        "synthesis sees the address": ('hasattr(platform, "get_fixed_word")', "False"),
    }),
    *in_module("ethernet/system", DELAYS, {
        "any PHY will do": ("EthernetPort(address, phy,", "EthernetPort(address, Phy(),"),
    }),
    *in_module("ethernet/phy", MANAGEMENT, {
        "link pulses are twice as frequent": ("3, 0x1A80", "3, 0x0D40"),
    }),
    *in_module("ethernet/address", MACS, {
        "the MAC is a multicast address": (r'b"\x02t"', r'b"\x03t"'),
    }),
    *in_module("chip", CLOCKS, package="fpga/tidegate_fpga", faults={
        "a domain's clock goes untimed": ("self.add_clock(name, clock, mhz)", "clock"),
    }),
    *in_module("pin_cells", DELAYS, package="fpga/tidegate_fpga", faults={
        "a delay is half as long": ("_TAP_NS = 0.025", "_TAP_NS = 0.05"),
    }),
    *in_module("ethernet", DELAYS, package="fpga/tidegate_fpga", faults={
        "the PHY's straps are pulled down": ('PULLMODE="UP"', 'PULLMODE="DOWN"'),
    }),
]
# fmt: on
