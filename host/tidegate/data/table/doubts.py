"""Rows that pass for data but may not be. Each is refused, since only the user can tell."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.errors import InputError

from .numerals import to_floats
from .sheet import Sheet

_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|totale|sum|summe|somme|suma|gesamt|mean|average|avg)\W*",
    re.IGNORECASE,
)
_SAMPLE_ROWS, _LAST_ROWS = 200, 5


def refuse_numeric_header(sheet: Sheet, mark: str, labels: Sequence[int]) -> None:
    """Wavelengths, years or pandas's 0, 1, 2 may head the columns."""
    if sheet.headers or len(sheet.cells) < 2:
        return
    head = sheet.cells[:_SAMPLE_ROWS]
    undated = any(_is_undated(head[0, n], head[1:, n]) for n in labels)
    if undated or _are_headings(np.delete(head, labels, axis=1), mark):
        line = sheet.lines[0]
        raise InputError(
            f"line {line} could be a header or the first row of data; "
            f"give --lines {line + 1}- if it is a header, or --lines {line}- if it is data"
        )


def refuse_totals(sheet: Sheet, values: NDArray, left_out: Sequence[int]) -> None:
    for row in range(max(2, len(values) - _LAST_ROWS), len(values)):
        earlier = sheet.cells[max(0, row - _SAMPLE_ROWS) : row]
        named = any(_is_summary(sheet.cells[row, n], earlier[:, n]) for n in left_out)
        if named or _is_sum(values, row):
            first, line = sheet.lines[0], sheet.lines[row]
            raise InputError(
                f"line {line} could be a row of totals; give --lines {first}-{line - 1} to leave "
                f"it out, or --lines {first}-{sheet.lines[-1]} if it is data"
            )


def _are_headings(cells: NDArray, mark: str) -> bool:
    """Whether the first row is 0, 1, 2, or is whole numbers that rise over columns of fractions."""
    if not np.strings.isdecimal(cells[0]).all():
        return False
    first, rest = cells[0].astype(np.float64), to_floats(cells[1:].ravel(), mark)
    counts = np.array_equal(first, np.arange(len(first)))
    fractions = np.mean(rest != np.round(rest)) > 0.5
    if len(first) == 1:
        return bool(counts and fractions)
    return bool(counts or (fractions and (np.diff(first) > 0).all()))


def _is_summary(label: str, others: NDArray) -> bool:
    return _is_undated(label, others) or bool(_SUMMARY.fullmatch(label) and label not in others)


def _is_undated(cell: str, others: NDArray) -> bool:
    """Whether it alone has no digit, in a column of dates, times or whole numbers."""
    dated = all(re.search(r"\d[-/:]\w|\d\.\d+\.|\b\d{4}\b|^\d+$", each) for each in others.tolist())
    return dated and not re.search(r"\d", cell)


def _is_sum(values: NDArray, row: int) -> bool:
    above = values[:row]
    if (np.count_nonzero(above, axis=0) < 3).all() or not values[row].any():
        return False
    return np.allclose(values[row], above.sum(axis=0), rtol=1e-4, atol=1e-9)
