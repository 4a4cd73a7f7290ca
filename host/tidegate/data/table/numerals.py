"""Numbers as they are written in different countries."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_GROUP_MARKS = {".": ", \u00a0\u202f'\u2019", ",": ". \u00a0\u202f'\u2019"}  # by decimal mark
_SPELLINGS = {
    mark: re.compile(
        rf"[-+−]?(([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, groups in _GROUP_MARKS.items()
}
_PLAIN = {mark: str.maketrans(f"{mark}−", ".-", groups) for mark, groups in _GROUP_MARKS.items()}
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|#?n/?a|null|none|-{1,3}|\?|#\S+[!?]", re.IGNORECASE)
_DECORATED = re.compile(
    r"\([\d.,]+\)|[\d.,]+-"  # an accountant's negatives
    r"|-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?([%$€£]|°\w?)"
    r"|-?\d+[.,]\d+ ?[^\d\s.,:/-]\S*"  # 1.5 kg, but not a date or a time
)
_SAMPLE = 1000


def is_number(cell: str) -> bool:
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Whether it is what a program writes for a value that it does not have."""
    return bool(_MISSING.fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    """Whether it is one, or one with brackets, a unit or the like, which is an error to report."""
    return is_number(cell) or bool(_DECORATED.fullmatch(cell))


def holds_numbers(cells: Iterable[str]) -> bool:
    """Whether a column is of numbers. A few stray words make it faulty, and not one of labels."""
    numbers = [is_meant_as_number(cell) for cell in cells if cell and not is_missing(cell)]
    return 4 * sum(numbers) > len(numbers)


def with_marks(column: NDArray) -> NDArray[np.intp]:
    """The first rows whose cell has a point or a comma."""
    return np.flatnonzero(_has(column, ".") | _has(column, ","))[:_SAMPLE]


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that, unlike 1,234, can be read in only one way."""
    for cell in cells:
        marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
    return None


def to_floats(column: NDArray, mark: str) -> NDArray[np.float64]:
    """NaN wherever a cell is not a number with that decimal mark."""
    # Most columns need only NumPy's conversion, which would also take 2024_01 for a number.
    if not _has(column, "_").any() and (mark == "." or not _has(column, ".").any()):
        with suppress(ValueError):
            plain = column if mark == "." else np.strings.replace(column, ",", ".")
            return plain.astype(np.float64)
    matches, table = _SPELLINGS[mark].fullmatch, _PLAIN[mark]
    return np.array([float(c.translate(table)) if matches(c) else np.nan for c in column.tolist()])


def _has(column: NDArray, character: str) -> NDArray[np.bool_]:
    return np.strings.find(column, character) >= 0
