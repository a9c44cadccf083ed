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
# A spreadsheet treats a cell that starts with one of these characters as a formula.
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


@dataclass(frozen=True)
class Row:
    """One line's non-empty cells, by Streetveil's column names. `source` is its file and line."""

    source: str
    cells: Mapping[str, str]

    def error(self, cause: str) -> InputError:
        """Make an error that names the line."""
        return InputError(f"{self.source}: {cause}")

    def text(self, column: str) -> str:
        """Return the text of a required cell."""
        if column not in self.cells:
            raise self.error(f"{column} is empty. Fill it in, or delete the line.")
        return self.cells[column]

    def number(self, column: str, default: float | None = None) -> float:
        """Parse a cell as a finite number, with a decimal point or comma."""
        if default is not None and column not in self.cells:
            return default
        text = self.text(column)
        try:
            value = float(text.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            remedy = "Give a plain number, without units or grouping."
            raise self.error(f"{column} is {text[:40]!r}. {remedy}")
        return value


def read_table(
    path: Path, columns: Mapping[str, str], required: Sequence[Sequence[str]]
) -> Iterator[Row]:
    """Read the rows of a table.

    Args:
        path: The file.
        columns: For each of Streetveil's column names, the file's heading; or, if the file has no
            headings, the column's number from 1.
        required: Sets of column names. The file must have all the columns of at least one set.
    """
    try:
        text = read_limited(path, MAX_TABLE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as CSV in UTF-8.") from error
    separator, skipped, indices = _detect_layout(path, text, columns, required)
    lines = io.StringIO(text, newline="")
    headings = _parse_headings(["", *islice(lines, skipped)][-1], separator)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            source = f"{path}, line {skipped + reader.line_num}"
            if not any(cells) or [_normalise_heading(cell) for cell in cells] == headings:
                continue
            if headings and any(cells[len(headings) :]):
                remedy = f"Quote cells that hold {separator!r}."
                raise InputError(f"{source}: more cells than headings. {remedy}")
            if not (cells[0].startswith("#") and not any(cells[1:])):
                kept = {name: cells[at] for name, at in indices.items() if cells[at:] and cells[at]}
                yield Row(source, kept)
    except csv.Error as error:
        source = f"{path}, line {skipped + reader.line_num}"
        raise InputError(f"{source}: {error}. Check its quotes.") from error


def _normalise_heading(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lstrip("#").strip().casefold())


def _parse_headings(line: str, separator: str) -> list[str]:
    line = line[:100_000].replace("\0", "")
    rows = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [_normalise_heading(cell) for cell in next(rows, [])]


def _detect_layout(
    path: Path, text: str, columns: Mapping[str, str], required: Sequence[Sequence[str]]
) -> tuple[str, int, dict[str, int]]:
    """Find the separator, the number of lines before the data, and the index of each column."""
    lines = list(islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES))
    numbered = {name: int(heading) - 1 for name, heading in columns.items() if heading.isdecimal()}
    if any(set(names) <= set(numbered) for names in required):
        # Decimal commas can outnumber separators, so prefer any other separator that occurs.
        separator = next((mark for mark in _SEPARATORS[1:] if mark in "".join(lines[:3])), ",")
        return separator, 0, numbered
    nearest = list(required[0])
    expected = {name: _normalise_heading(heading) for name, heading in columns.items()}
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            keys = _parse_headings(line, separator)
            indices = {name: keys.index(key) for name, key in expected.items() if key in keys}
            missing = [[name for name in names if name not in indices] for names in required]
            if not all(missing):
                if twice := [keys[at] for at in indices.values() if keys.count(keys[at]) > 1]:
                    cause = f"two columns are headed {twice[0]}"
                    raise InputError(f"{path}, line {number}: {cause}. Remove one.")
                return separator, number, indices
            nearest = min(nearest, *missing, key=len)
    wanted = ", ".join(columns[name] for name in nearest)
    raise InputError(f"{path}, line 1: no header with the columns {wanted}. Add or rename them.")


def encode_csv(rows: Sequence[Sequence[object]]) -> bytes:
    """Encode rows as CSV, escaping text that a spreadsheet would run as a formula."""
    out = io.StringIO()
    writer = csv.writer(out)
    for row in rows:
        writer.writerow(_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row)
    return out.getvalue().encode("utf-8-sig", "replace")


def unescape_formula(cell: str) -> str:
    """Undo the escaping of `encode_csv`, for a table that is read back."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
