"""CSV and TSV files, as spreadsheets and loggers save them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.errors import InputError

from . import doubts, numerals, text
from .columns import default_columns, named_columns, numeric_columns
from .sheet import Sheet, arrange

_MARKS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


def read_table(
    path: Path,
    width: int | None = None,
    *,
    columns: Sequence[str] = (),
    lines: str | None = None,
    decimal: str | None = None,
) -> tuple[NDArray[np.float64], list[str]]:
    """``[rows, width]``, and notes on how the file was read. The keywords are the options'."""
    if decimal is not None and decimal not in _MARKS:
        raise InputError(f"--decimal is {decimal!r}; expected point or comma")
    mark = _MARKS.get(decimal or "")
    first, last = _span(lines)
    sheet, delimiter = _read_sheet(path, first, last, mark)

    count, numeric = sheet.cells.shape[1], numeric_columns(sheet)
    if columns:
        chosen = named_columns(columns, sheet.headers, count)
        if width not in (None, len(chosen)):
            raise InputError(f"--columns chooses {len(chosen)}, but the model takes {width}")
    else:
        chosen = default_columns(sheet, numeric, width)
    mark = mark or _decimal_mark(sheet, chosen, delimiter)
    values = _values(sheet, chosen, mark)

    labels, left_out = (sorted(set(range(count)) - set(each)) for each in (numeric, chosen))
    if first is None:
        doubts.refuse_numeric_header(sheet, mark, labels)
    if last is None:
        doubts.refuse_totals(sheet, values, left_out)

    skipped = int(sheet.lines[-1] - sheet.lines[0]) + 1 - len(values)
    notes = [
        f"{path.name}: {len(values):,} rows from lines {sheet.lines[0]} to {sheet.lines[-1]}"
        + f", less {skipped:,} with no data" * bool(skipped)
        + ", with decimal commas" * (mark == ","),
        f"Columns read: {sheet.columns(chosen)}",
    ]
    if left_out:
        notes.append(f"Columns left out: {sheet.columns(left_out)}")
    return values, notes


def _span(lines: str | None) -> tuple[int | None, int | None]:
    span = re.fullmatch(r"([1-9]\d{0,11})?(?:[-:]([1-9]\d{0,11})?)", lines or "-")
    if not span:
        raise InputError(f"--lines is {lines!r}; expected FIRST-LAST, FIRST- or -LAST")
    return int(span[1]) if span[1] else None, int(span[2]) if span[2] else None


def _read_sheet(
    path: Path, first: int | None, last: int | None, mark: str | None
) -> tuple[Sheet, str]:
    lines = text.read_lines(path)[:last]
    stated = text.stated_delimiter(lines)
    delimiter = stated or text.likely_delimiter(lines[(first or 1) - 1 :], mark)
    skipped = int(stated is not None)
    return arrange(text.split_rows(lines[skipped:], 1 + skipped, delimiter), first), delimiter


def _decimal_mark(sheet: Sheet, chosen: Sequence[int], delimiter: str) -> str:
    marked: list[tuple[int, int]] = []
    for index in chosen:
        column = sheet.cells[:, index]
        rows = numerals.with_marks(column)
        if proven := numerals.proven_mark(column[rows].tolist()):
            return proven
        marked += [(row, index) for row in rows.tolist()]
    for place in marked:
        cell = sheet.cells[place]
        # No program that groups digits with points also separates cells with commas or spaces.
        if numerals.is_number(cell) and ("," in cell or delimiter not in ", "):
            raise InputError(
                f"{sheet.place(*place)} holds {cell}, which could be {cell.replace(',', '.')} or "
                f"{re.sub('[.,]', '', cell)}; give --decimal point or --decimal comma"
            )
    return "."


def _values(sheet: Sheet, chosen: Sequence[int], mark: str) -> NDArray[np.float64]:
    values = np.stack([numerals.to_floats(sheet.cells[:, n], mark) for n in chosen], axis=1)
    if np.isfinite(values).all():
        return values
    row, position = np.argwhere(~np.isfinite(values))[0]
    cell, place = sheet.cells[row, chosen[position]], sheet.place(row, chosen[position])
    if not cell:
        raise InputError(f"{place} is empty")
    if numerals.is_number(cell) and np.isnan(values[row, position]):
        raise InputError(f"{place} holds {cell}, but the file's decimal mark is {mark!r}")
    raise InputError(
        f"{place} holds {cell[:40]!r}; expected a finite number, "
        "or --lines and --columns that leave it out"
    )
