"""Small cores that between them have every kind of block."""

from dataclasses import replace

from tidegate_hdl.config import get_config
from tidegate_sim.rtl import RtlLink

TINY = get_config("tiny")
LANED = replace(TINY, name="laned", lanes=4, weight_words=192)
"""The shape of ecp5-85f, with a third of its columns."""
LUT_LANES = {TINY: 0, LANED: 1}


def rtl_link(config):
    """To one of these cores, so that all tests share its build."""
    return RtlLink(config, lut_lanes=LUT_LANES[config])
