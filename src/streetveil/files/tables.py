"""CSV as people save it: any usual separator, any letter case, empty rows, a title on top."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from streetveil.errors import InputError
from streetveil.files.documents import read_limited

MAX_TABLE_BYTES = 1 << 30
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
# A spreadsheet runs a cell that starts with one of these.
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


@dataclass(frozen=True)
class Row:
    """One line's cells, by our names for their columns. An empty cell is absent."""

    place: str
    cells: Mapping[str, str]

    def error(self, cause: str) -> InputError:
        """An error that names the line."""
        return InputError(f"{self.place}: {cause}")

    def text(self, column: str) -> str:
        """A cell that must be there."""
        if column not in self.cells:
            raise self.error(f"{column} is empty. Fill it in, or delete the line.")
        return self.cells[column]

    def number(self, column: str, default: float | None = None) -> float:
        """A finite number, with a decimal point or comma."""
        if default is not None and column not in self.cells:
            return default
        text = self.text(column)
        try:
            value = float(text.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(
                f"{column} is {text[:40]!r}. Give a plain number, without units or grouping."
            )
        return value


def read_table(
    path: Path, columns: Mapping[str, str], required: Sequence[Sequence[str]]
) -> Iterator[Row]:
    """The rows of a table.

    Args:
        path: The file.
        columns: For each of our names, the file's heading; or, if it has no headings, the
            column's number from 1.
        required: Sets of our names, one of which the file must have in full.
    """
    try:
        text = read_limited(path, MAX_TABLE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as CSV in UTF-8.") from error
    separator, skipped, places = _layout(path, text, columns, required)
    lines = io.StringIO(text, newline="")
    headings = [_key(cell) for cell in _split(["", *islice(lines, skipped)][-1], separator)]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            cells, place = (
                [cell.strip() for cell in raw],
                f"{path}, line {skipped + reader.line_num}",
            )
            if not any(cells) or [_key(cell) for cell in cells] == headings:
                continue
            if headings and any(cells[len(headings) :]):
                raise InputError(
                    f"{place}: more cells than headings. Quote cells that hold {separator!r}."
                )
            if not (cells[0].startswith("#") and not any(cells[1:])):
                yield Row(
                    place,
                    {name: cells[at] for name, at in places.items() if cells[at:] and cells[at]},
                )
    except csv.Error as error:
        raise InputError(
            f"{path}, line {skipped + reader.line_num}: {error}. Check its quotes."
        ) from error


def _key(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lstrip("#").strip().casefold())


def _split(line: str, separator: str) -> list[str]:
    return next(
        csv.reader([line[:100_000].replace("\0", "")], delimiter=separator, skipinitialspace=True),
        [],
    )


def _layout(
    path: Path, text: str, columns: Mapping[str, str], required: Sequence[Sequence[str]]
) -> tuple[str, int, dict[str, int]]:
    """The separator, the number of lines before the data, and the place of each column."""
    lines = list(islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES))
    numbered = {name: int(heading) - 1 for name, heading in columns.items() if heading.isdecimal()}
    if any(set(names) <= set(numbered) for names in required):
        # Decimal commas can outnumber separators, so any other mark that occurs is the one.
        return (
            next((mark for mark in _SEPARATORS[1:] if mark in "".join(lines[:3])), ","),
            0,
            numbered,
        )
    nearest = list(required[0])
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            keys = [_key(cell) for cell in _split(line, separator)]
            places = {
                name: keys.index(_key(one)) for name, one in columns.items() if _key(one) in keys
            }
            lacking = min(
                ([name for name in names if name not in places] for names in required), key=len
            )
            if twice := not lacking and [
                keys[at] for at in places.values() if keys.count(keys[at]) > 1
            ]:
                raise InputError(
                    f"{path}, line {number}: two columns are headed {twice[0]}. Remove one."
                )
            if not lacking:
                return separator, number, places
            nearest = min(nearest, lacking, key=len)
    wanted = ", ".join(columns[name] for name in nearest)
    raise InputError(f"{path}, line 1: no header with the columns {wanted}. Add or rename them.")


def encode_csv(rows: Sequence[Sequence[object]]) -> bytes:
    """A CSV in which text stays text when a spreadsheet opens it."""
    out = io.StringIO()
    safe = (
        [_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    csv.writer(out).writerows(safe)
    return out.getvalue().encode("utf-8-sig", "replace")
