"""The headline as a section, which the reports of evaluation and calibration share."""

from collections.abc import Callable

from streetveil.evaluate.headline import IDENTIFIABLE_WIDTH_PX, Headline
from streetveil.evaluate.rates import Rate
from streetveil.kinds import Kind
from streetveil.reports.document import Section, Table, per_1000, percent


def _format_count(rate: Rate) -> str:
    return f"{rate.events:,} of {rate.objects:,}"


_ROWS: dict[str, Callable[[Headline], str]] = {
    "Identifiable objects exposed": lambda one: _format_count(one.identifiable_exposed),
    "  per 1,000": lambda one: per_1000(one.identifiable_exposed),
    "False area, mean": lambda one: percent(one.false_share, 3),
    "False area, worst picture": lambda one: percent(one.worst_false_share, 2),
    "Signs spoilt": lambda one: (
        f"{_format_count(one.signs_spoilt)} ({percent(one.signs_spoilt.rate)})"
        if one.signs_spoilt.objects
        else "none is labelled"
    ),
}


def build_headline_section(columns: dict[str, Headline]) -> Section:
    """Build a table with a column for each headline. The text describes the last one."""
    *_, last = columns.values()
    text = ["False area is what is hidden away from every labelled face and plate."]
    if last.worst_picture:
        text[0] += f" It is largest in {last.worst_picture}."
    if last.judged_by_width:
        text.append(
            f"The attribute identifiable is missing from {last.judged_by_width:,} of the labels."
            f" Of those, faces count as identifiable from {IDENTIFIABLE_WIDTH_PX[Kind.FACE]} px"
            f" wide, and plates from {IDENTIFIABLE_WIDTH_PX[Kind.PLATE]} px."
        )
    rows = [[name, *map(format_cell, columns.values())] for name, format_cell in _ROWS.items()]
    return Section("Headline", text, Table(["Figure", *columns], rows), brief=True)
