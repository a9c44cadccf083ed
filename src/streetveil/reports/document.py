"""What a report is made of, and its HTML."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import jinja2

from streetveil.evaluate.rates import Rate


@dataclass(frozen=True)
class Table:
    """Rows of text. `marks` may give each row a tone: `good`, `bad` or `unsure`.

    Columns after the first hold figures, unless `is_text`.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    marks: Sequence[str] = ()
    is_text: bool = False


@dataclass(frozen=True)
class Thumbnail:
    """A small copy of a redacted picture. `link` may give the address of the file itself."""

    caption: str
    jpeg: bytes
    link: str | None = None


@dataclass(frozen=True)
class Section:
    """A heading with its content. A terminal shows only `brief` sections, and no pictures.

    Attributes:
        plots: Pairs of a description and a function that draws an SVG.
        crops: JPEGs of what was not redacted, with captions.
        blanks: The names of lines to fill in by hand.
    """

    heading: str
    text: Sequence[str] = ()
    table: Table | None = None
    plots: Sequence[tuple[str, Callable[[], bytes]]] = ()
    crops: Sequence[tuple[str, bytes]] = ()
    brief: bool = False
    pictures: Sequence[Thumbnail] = ()
    blanks: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    """A title, a verdict with its tone, what was measured, and the sections.

    `warnings` qualify the verdict, and are shown wherever it is.
    """

    title: str
    verdict: str
    tone: str
    facts: dict[str, str]
    sections: Sequence[Section]
    warnings: Sequence[str] = ()

    @property
    def is_personal(self) -> bool:
        """Whether it shows faces or plates that were not redacted."""
        return any(section.crops for section in self.sections)

    def html(self) -> bytes:
        """Render one self-contained page without scripts."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("streetveil.reports", "."),
            autoescape=True,
            trim_blocks=True,
        )
        environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
        made = f"Streetveil {version('streetveil')}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        page = environment.get_template("report.html").render(report=self, made=made)
        return page.encode(errors="replace")


def percent(share: float | None, digits: int = 1) -> str:
    """A share as a percentage."""
    return "–" if share is None else f"{share:.{digits}%}"


def format_number(value: float | None, digits: int = 3) -> str:
    """Format a number, or a dash for None."""
    return "–" if value is None else f"{value:,.{digits}f}"


def per_1000(rate: Rate) -> str:
    """A rate per 1,000 with its 95% interval, unless it is exact."""
    if rate.rate is None:
        return "–"
    if rate.low == rate.high:
        return f"{1000 * rate.rate:.1f}"
    return f"{1000 * rate.rate:.1f} ({1000 * rate.low:.1f} to {1000 * rate.high:.1f})"
