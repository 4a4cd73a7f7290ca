"""Radiona's ULX3S with an LFE5U-85F, over its FTDI serial port."""

from tidegate_hdl.config import CONFIGS

from ..board import Board
from ..connections import Uart

BOARD = Board(
    name="ulx3s-85f",
    platform="amaranth_boards.ulx3s:ULX3S_85F_Platform",
    config=CONFIGS["ecp5-85f-narrow"],
    clock_mhz=175,
    link=Uart(tie_high=(("esp32", "gpio0"),)),  # or the ESP32 may reboot the board
    loader="ulx3s",
    seed=2,
)
