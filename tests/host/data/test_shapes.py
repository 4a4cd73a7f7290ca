import numpy as np
import pytest

from tidegate import InputError
from tidegate.data.shapes import fit, from_rows, step_width, with_time
from tidegate.runtime.description import Input


def spec(axes):
    """From text such as "N T 4", in which "t6" is a time axis of that length."""
    words = axes.split()
    time, batch = (next((n for n, w in enumerate(words) if w[0] in k), None) for k in ("Tt", "N"))
    shape = tuple(int(w.lstrip("t")) if w[-1].isdigit() else None for w in words)
    return Input("x", shape, time_axis=time, batch_axis=batch)


@pytest.mark.parametrize(
    ("axes", "given", "first_axis", "shape", "stacked"),
    [
        ("N T 4", (9, 4), None, (1, 9, 4), False),
        ("N T 4", (3, 9, 4), None, (3, 9, 4), False),
        ("N T 4", (3, 9, 4), "calls", (3, 1, 9, 4), True),
        ("T N 4", (9, 1, 4), None, (9, 1, 4), False),
        ("T 576", (9, 576), None, (9, 576), False),
        ("N 576", (1, 576), None, (1, 576), False),
        ("N 576", (9, 1, 576), None, (9, 1, 576), True),
        ("N 576", (9, 576), "calls", (9, 1, 576), True),
        ("N 576", (9, 576), "batch", (9, 576), False),
        ("N ?", (9, 576), "calls", (9, 1, 576), True),
        ("? ?", (9, 576), "calls", (9, 1, 576), True),
        ("1 1 7", (9, 7), None, (9, 1, 1, 7), True),
        ("t1 N 7", (9, 7), None, (9, 1, 1, 7), True),
        ("t1 N 7", (9, 7), "batch", (1, 9, 7), False),
        ("", (9,), None, (9,), True),
        ("", (), "calls", (), False),
    ],
)
def test_an_array_fits(axes, given, first_axis, shape, stacked):
    fitted = fit(spec(axes), np.zeros(given), first_axis, ask=True)
    assert (fitted.array.shape, fitted.stacked) == (shape, stacked)


@pytest.mark.parametrize(
    ("axes", "given"),
    [("N 576", (9, 576)), ("? ?", (9, 576)), ("N T 4", (9, 1, 4)), ("N t3 4", (9, 3, 4))],
)
def test_frames_could_be_calls_or_a_batch(axes, given):
    with pytest.raises(InputError, match="give --calls or --batch"):
        fit(spec(axes), np.zeros(given), None, ask=True)
    assert not fit(spec(axes), np.zeros(given), None, ask=False).stacked


ROWS = np.arange(24).reshape(6, 4)


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        ("N T 4", ROWS[None]),
        ("T N 4", ROWS[:, None]),
        ("N 4 T", ROWS.T[None]),
        ("1 T 2 2", ROWS.reshape(1, 6, 2, 2)),
        ("N 4 t3", ROWS.reshape(2, 1, 3, 4).swapaxes(2, 3)),
        ("1 4 1", ROWS.reshape(6, 1, 4, 1)),
        ("N 4", ROWS),
    ],
)
def test_rows_are_steps_whatever_the_order_of_the_axes(axes, expected):
    assert step_width(spec(axes)) == 4
    np.testing.assert_array_equal(from_rows(spec(axes), ROWS[None], carries_state=True), expected)


@pytest.mark.parametrize(("axes", "carries_state"), [("N t3 4", False), ("N t4 4", True)])
def test_rows_are_not_cut_into_windows_or_padded(axes, carries_state):
    with pytest.raises(InputError, match="it has 6 steps"):
        from_rows(spec(axes), ROWS[None], carries_state=carries_state)


@pytest.mark.parametrize(
    ("axes", "carries_state", "time_axis"),
    [("N 4 ?", True, 2), ("1 ?", False, 1), ("N ?", True, None), ("? ? 4", False, None)],
)
def test_an_open_axis_is_time_only_if_it_can_be_nothing_else(axes, carries_state, time_axis):
    assert with_time(spec(axes), carries_state=carries_state).time_axis == time_axis
