"""Which of a sheet's columns go to the model."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from unicodedata import normalize

import numpy as np

from tidegate_hdl.errors import InputError

from .numerals import holds_numbers, to_floats
from .sheet import Sheet

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 40
_COUNTER_NAME = re.compile(
    r"(^|[\W_])(time|timestamp|date|datetime|epoch|index|idx)($|[\W_])|^unnamed", re.IGNORECASE
)
_LEADING_COUNTER_NAME = re.compile(
    r"(t|ts|id|n|no|nr|row|step|sample|frame|year|millis|ms|seconds?|elapsed|zeit)($|[\W_])|#$",
    re.IGNORECASE,
)
_UNIX_TIME = 1e9  # in seconds or anything finer, since 2001


def named_columns(
    choices: Sequence[str], headers: Sequence[Sequence[str]], count: int
) -> list[int]:
    """The indices for ``--columns``: names, numbers from 1, and ranges such as 2-5."""
    named = [(n, name) for header in headers for n, name in enumerate(header)]
    names = [name for _, name in named]

    def find(choice: str) -> list[int]:
        exact = {n for n, name in named if name == choice}
        found = sorted(exact or {n for n, name in named if _fold(name) == _fold(choice)})
        span = re.fullmatch(r"#?(\d{1,9})(?:[-:](\d{1,9})?)?", choice)
        numbered = []
        if span:
            last = int(span[2] or (span[1] if choice[-1].isdigit() else count))
            numbered = list(range(int(span[1]) - 1, last)) if last <= count else []
            numbered = [] if -1 in numbered else numbered
        if len(found) > 1 or (found and numbered and found != numbered):
            either = " or ".join(f"'#{n + 1}'" for n in found + numbered)
            raise InputError(f"--columns {choice} could mean several; give {either}")
        if choice and (found or numbered):
            return found or numbered
        if "," in choice:
            return [n for part in choice.split(",") for n in find(part.strip())]
        known = get_close_matches(choice, names, 1) if len(names) > 12 else names
        raise InputError(
            f"there is no column {choice!r}; expected numbers from 1 to {count}"
            + (f", or names such as {', '.join(map(repr, known))}" if known else "")
        )

    return [index for choice in choices for index in find(choice.strip())]


def _fold(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split())


def numeric_columns(sheet: Sheet) -> list[int]:
    return [n for n, column in enumerate(sheet.cells.T) if _is_numeric(column)]


def _is_numeric(column: np.ndarray) -> bool:
    filled = np.flatnonzero(column != "")
    return holds_numbers(column[filled[:: len(filled) // _SAMPLE_CELLS + 1]].tolist())


def default_columns(sheet: Sheet, numeric: Sequence[int], width: int | None) -> list[int]:
    """Those of numbers, without an index or a time if the model has no room for it."""
    counters: list[int] = []
    for place, index in enumerate(numeric):
        if len(numeric) > 1 and _counts_rows(sheet, index, leads=place == len(counters)):
            counters.append(index)
    others = [n for n in numeric if n not in counters]
    if counters and width in (len(numeric), None):
        raise InputError(
            f"column {sheet.columns(counters)} could be an index or a time, or one of the model's "
            f"inputs; give --columns {_listed(numeric)} to keep it"
            + (f", or --columns {_listed(others)} to leave it out" if width is None else "")
        )
    if others and width in (len(others), None):
        return others
    raise InputError(_misfit(sheet, numeric, width or 1))


def _misfit(sheet: Sheet, numeric: Sequence[int], width: int) -> str:
    parts = [
        f"the model takes {width} column{'s' * (width != 1)}, but from line {sheet.lines[0]} "
        f"there are {len(numeric)} of numbers: {sheet.columns(numeric) or 'none'}"
    ]
    if others := [n for n in range(sheet.cells.shape[1]) if n not in numeric]:
        parts.append(f"the rest are {sheet.columns(others)}")
    if len(numeric) > width:
        parts.append("choose with --columns")
    if (width, len(numeric), others) == (1, 2, []) and not sheet.headers:
        parts.append("if its commas are decimal marks, give --decimal comma")
    return "; ".join(parts)


def _counts_rows(sheet: Sheet, index: int, *, leads: bool) -> bool:
    """Whether a column only rises or falls, and has the name or the look of an index or a time."""
    named = any(
        _COUNTER_NAME.search(name) or (leads and _LEADING_COUNTER_NAME.match(name))
        for name in sheet.names(index)
    ) or (bool(sheet.headers) and not any(sheet.names(index)))
    if not (named or leads):
        return False
    readings = (to_floats(sheet.cells[:_SAMPLE_ROWS, index], mark) for mark in ".,")
    values = max((each[np.isfinite(each)] for each in readings), key=len)
    steps = np.diff(values)
    if not len(values) or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    even = len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    counts = even and (steps[0] == 1 or (values[0] == 0 and not sheet.headers))
    return bool(named or counts or values[0] > _UNIX_TIME)


def _listed(indices: Sequence[int]) -> str:
    if len(indices) > 2 and indices[-1] - indices[0] == len(indices) - 1:
        return f"{indices[0] + 1}-{indices[-1] + 1}"
    return ",".join(str(index + 1) for index in indices)
