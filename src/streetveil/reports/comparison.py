"""A comparison as a report."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from streetveil.evaluate.comparison import SIDES, Change, Comparison, Side
from streetveil.evaluate.slices import SIZE_BANDS, cell_name
from streetveil.kinds import MIN_WIDTH_PX
from streetveil.reports import plots
from streetveil.reports.document import Report, Section, Table, format_number, percent

_PLOTTED_CELLS = 60
_UNEQUAL_AREA = 1.2
_VERDICTS = {"good": "The candidate misses fewer.", "bad": "The candidate misses more."}


def build_comparison_report(result: Comparison, crops: Sequence[tuple[str, bytes]] = ()) -> Report:
    """Build the report, with any crops of the sample."""
    text = (
        f"Both would redact {result.agreed:,} boxes ({', '.join(result.classes)}), and they"
        f" disagree on {len(result.disagreements):,} that are large enough to judge."
    )
    table = _count_boxes(result)
    sections = [_sides_section(result), Section("Disagreements", [text], table, brief=True)]
    if result.changes:
        tone, change = _tone(result.changes[0]), _format_change(result.changes[0])
        lead = _VERDICTS.get(tone, "No difference is proven.")
        verdict = f"{lead} Change in misses per 1,000: {change}, by {result.basis}."
        sections.append(_changes_section(result))
    else:
        remedy = "Give --labels, or check a --sample and give it as --verdicts"
        tone, verdict = "", f"{text} {remedy}, to learn which is better."
    sample = []
    for box in result.disagreements:
        if box.sampled:
            corners = ",\N{NO-BREAK SPACE}".join(f"{edge:.0f}" for edge in box.xyxy)
            score = f"{box.score:.2f}"
            sample.append([str(box.id), box.file, box.label, box.found_by, score, corners])
    listing = Table(["Id", "File", "Class", "Found by", "Score", "Corners"], sample)
    method = "Drawn evenly over class, size and side."
    sections.append(Section("The sample to check", [method], listing, crops=crops))
    facts = {
        "Baseline": result.baseline,
        "Candidate": result.candidate,
        "Pictures or frames": f"{result.pictures:,}",
    }
    return Report("Streetveil comparison", verdict, tone, facts, sections, _warn(result))


def _count_boxes(result: Comparison) -> Table:
    """Account for every box that each side redacts."""
    counts = Counter(box.stratum for box in result.disagreements)
    listed = Counter(box.found_by for box in result.disagreements)
    totals = [side.boxes for side in result.sides]
    alone = {
        f"{label}, {size}": [counts[label, size, side] for side in SIDES]
        for label in result.classes
        for size in SIZE_BANDS
    }
    alone[f"under {MIN_WIDTH_PX:g} px wide, not judged"] = [
        total - result.agreed - listed[side] for side, total in zip(SIDES, totals, strict=True)
    ]
    rows = {f"Only this side: {name}": pair for name, pair in alone.items() if any(pair)}
    rows |= {"Both sides": [result.agreed] * len(SIDES), "In all": totals}
    cells = [[name, *(f"{count:,}" for count in pair)] for name, pair in rows.items()]
    return Table(["Boxes", "Baseline", "Candidate"], cells)


def _sides_section(result: Comparison) -> Section:
    figures: dict[str, Callable[[Side], str]] = {
        "Boxes redacted": lambda side: f"{side.boxes:,}",
        "Blurred area": lambda side: percent(side.blurred_share, 2),
        "Effective recall": lambda side: format_number(side.recall),
        "Misses and blur, $ a picture": lambda side: format_number(side.cost_per_picture),
        "Search, seconds a file": lambda side: format_number(side.seconds_per_picture, 2),
    }
    rows = []
    for name in result.classes:
        thresholds = (f"{side.thresholds[name]:.3g}" for side in result.sides)
        rows.append([f"{name.capitalize()} threshold", *thresholds])
    rows += [[name, *map(text, result.sides)] for name, text in figures.items()]
    table = Table(["Figure", "Baseline", "Candidate"], rows)
    text = (
        "Recall and the price of misses and blur need --labels, and use the config's costs. Time is"
        " measured only for a model that is run here, and includes loading it."
    )
    return Section("Side by side", [text], table, brief=True)


def _warn(result: Comparison) -> list[str]:
    """Warn of a gain or loss in misses that another threshold might give as well."""
    shares = [side.blurred_share for side in result.sides]
    if max(shares) <= _UNEQUAL_AREA * min(shares):
        return []
    old, new = (percent(share, 2) for share in shares)
    return [
        f"The baseline blurs {old} of a picture and the candidate {new}. To compare them at equal"
        " area, set --candidate-threshold."
    ]


def _tone(change: Change) -> str:
    return "good" if change.high < 0 else "bad" if change.low > 0 else ""


def _format_change(change: Change) -> str:
    return f"{change.per_1000:+.1f} ({change.low:+.1f} to {change.high:+.1f})"


def _changes_section(result: Comparison) -> Section:
    named = [(cell_name(change.key) or "all", change) for change in result.changes]
    method = (
        "The candidate's misses less the baseline's, per 1,000 objects, with 95% intervals. Below"
        " zero is better."
    )
    caveat = "As in the launch criteria, an object that is found but not covered counts as a miss."
    if result.basis == "verdicts":
        caveat = (
            "Objects are those that either side finds. What both miss is the same for both, and is"
            " not seen."
        )
    cells = [[name, f"{change.objects:,.0f}", _format_change(change)] for name, change in named]
    table = Table(["Cell", "Objects", "Change"], cells, [_tone(change) for _, change in named])
    rows = [
        (name, change.per_1000, change.low, change.high, _tone(change))
        for name, change in named[:_PLOTTED_CELLS]
    ]
    draw = partial(plots.plot_intervals, rows, "change in misses per 1,000", 0)
    figures = [("Change in misses by cell", draw)]
    return Section("Change in misses", [method, caveat], table, figures, brief=True)
