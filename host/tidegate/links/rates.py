"""What each cable carries."""

from tidegate_hdl.link.packet import DEFAULT_BAUD, OVERHEAD_BYTES, USB_PACKET_BYTES

UART_BYTES_PER_SECOND = DEFAULT_BAUD / 10 * (1 - OVERHEAD_BYTES / USB_PACKET_BYTES)
"""Payload, in each direction at once."""
USB_BYTES_PER_SECOND = 30e6
"""Payload, shared by both directions. Simulation passes it; a real host may not."""
