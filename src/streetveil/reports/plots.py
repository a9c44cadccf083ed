"""Plots as SVG. Matplotlib loads only when one is drawn."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

COLOURS = {"good": "#1f8a45", "bad": "#c2352d", "unsure": "#c28a00", "": "#2f5f9e"}
_STYLE: Any = {
    # Do not read a dollar sign in a user's label as the start of a formula.
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef2",
    "legend.frameon": False,
}
_MAX_LABEL_CHARS = 64

Line = tuple[str, Sequence[float], Sequence[float]]
Spot = tuple[str, float, float]


@contextmanager
def open_axes(out: io.BytesIO, width_in: float, height_in: float) -> Iterator[Any]:
    """Yield axes, and write their figure to `out` when the block ends."""
    import matplotlib as mpl  # noqa: PLC0415
    from matplotlib.figure import Figure  # noqa: PLC0415

    # Matplotlib warns of every letter that its font lacks.
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure((width_in, height_in), layout="constrained")
        yield figure.add_subplot()
        figure.savefig(out, format="svg", metadata={"Date": None})


def plot_curves(
    lines: Sequence[Line], spots: Sequence[Spot], x_label: str, y_label: str, log_x: bool = False
) -> bytes:
    """Plot lines, and mark some points."""
    out = io.BytesIO()
    with open_axes(out, 6.4, 3.4) as axes:
        for name, xs, ys in lines:
            axes.plot(xs, ys, label=name)
        for (name, x, y), marker in zip(spots, "osD^v", strict=False):
            axes.plot(x, y, marker, color="#1d2430", fillstyle="none", markersize=8, label=name)
        axes.set(xlabel=x_label, ylabel=y_label, xscale="log" if log_x else "linear")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.legend()
    return out.getvalue()


def plot_intervals(
    rows: Sequence[tuple[str, float, float, float, str]], x_label: str, line_at: float
) -> bytes:
    """Plot each (name, value, low, high, tone) as an interval, with a line at `line_at`."""
    out = io.BytesIO()
    with open_axes(out, 8, 0.8 + 0.22 * len(rows)) as axes:
        for at, (_, value, low, high, tone) in enumerate(rows):
            axes.plot([low, high], [at, at], color=COLOURS[tone], linewidth=2, alpha=0.45)
            axes.plot(value, at, "o", color=COLOURS[tone], markersize=4)
        axes.axvline(line_at, color="#1d2430", linewidth=1, linestyle="--")
        names = [row[0].encode(errors="replace").decode()[:_MAX_LABEL_CHARS] for row in rows]
        axes.set_yticks(range(len(rows)), names)
        axes.set(xlabel=x_label, ylim=(len(rows) - 0.4, -0.6))
    return out.getvalue()
