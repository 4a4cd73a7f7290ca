"""Configurations."""

import pytest

from tidegate_hdl.config import CONFIGS, Config, get_config
from tidegate_hdl.errors import ConfigError


def test_the_default_has_192_multipliers():
    assert get_config() is CONFIGS["ecp5-85f"]
    assert get_config().macs == 192


def test_only_sizes_decide_equality():
    own = Config(**get_config("tiny").sizes)
    assert get_config(own) is own
    assert own == get_config("tiny") != get_config()


@pytest.mark.parametrize("name", Config().sizes)
@pytest.mark.parametrize("size", [0, -64, 63, 80, 1 << 14, 64.0, "64", None, True])
def test_a_bad_size_is_refused_by_name(name, size):
    with pytest.raises(ConfigError, match=f"{name} must be .* from"):
        Config(**{name: size})


def test_a_configuration_without_lanes_has_one():
    assert Config(columns=2).macs == 8


def test_only_columns_and_weights_come_in_other_sizes_than_powers_of_two():
    assert Config(columns=12, weight_words=96).weight_slots == 128
    with pytest.raises(ConfigError, match="bias_words must be a power of two"):
        Config(bias_words=96)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ConfigError, match=r"'huge'.*tiny.*ecp5-85f"):
        get_config("huge")
