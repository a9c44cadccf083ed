"""An evaluation as a report."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from streetveil.evaluate.classes import ClassResult
from streetveil.evaluate.coverage import EXPOSED_SHARE
from streetveil.evaluate.evaluation import CROWD_OBJECTS, Evaluation
from streetveil.evaluate.slices import Cell, cell_name
from streetveil.reports import plots
from streetveil.reports.document import Report, Section, Table, format_number, per_1000, percent
from streetveil.reports.headline import build_headline_section

TONES = {"passes": "good", "too many misses": "bad", "too few labels": "unsure", "unmeasured": ""}
_SHOWN_FAILURES = 5
_PLOTTED_CELLS = 60
_ROWS: dict[str, Callable[[ClassResult], str]] = {
    "Labelled objects": lambda result: f"{result.missed.objects:,}",
    "Threshold": lambda result: (
        "as recorded" if result.threshold is None else f"{result.threshold:.3g}"
    ),
    "Misses per 1,000": lambda result: per_1000(result.missed),
    "  allowing for alike pictures": lambda result: per_1000(result.missed_by_picture),
    "Exposed per 1,000": lambda result: per_1000(result.exposed),
    "Found but not covered": lambda result: f"{result.found_not_covered:,}",
    "Recall": lambda result: format_number(result.recall),
    "Effective recall (covered)": lambda result: format_number(result.effective_recall),
    "Recall at IoU 0.5": lambda result: format_number(result.recall_at_iou_50),
    "Recall at 1 false box a megapixel": lambda result: format_number(
        result.recall_at_1_false_per_megapixel["all"]
    ),
    "Precision": lambda result: format_number(result.precision),
    "F1": lambda result: format_number(result.f1),
    "False boxes a picture": lambda result: format_number(result.false_boxes_per_picture, 2),
    "Blurred area, after dilation": lambda result: percent(result.blurred_share, 2),
}


def build_evaluation_report(result: Evaluation, crops: Sequence[tuple[str, bytes]] = ()) -> Report:
    """Build the report, with any crops of the worst misses."""
    verdict = (
        f"The launch criteria are {'met' if result.ok else 'not met'}. Misses per 1,000:"
        f" {per_1000(result.missed)}. Exposed per 1,000: {per_1000(result.exposed)}."
    )
    facts = {
        "Labels": result.labels,
        "Detections": f"{result.detections} ({result.stage})",
        "Measured on": (
            f"{result.missed.objects:,} objects in {result.pictures:,} pictures or frames"
        ),
    }
    rows = [[name, *map(text, result.classes)] for name, text in _ROWS.items()]
    table = Table(["Figure", *(figures.name for figures in result.classes)], rows)
    terms = (
        "An object is missed if no box overlaps it at IoU 0.35, and exposed if the redacted pixels "
        f"leave over {EXPOSED_SHARE:.0%} of its width or height. Brackets hold 95% intervals."
    )
    sections = [
        *([build_headline_section({"Result": result.headline})] if result.headline else []),
        Section("By class", [terms], table, brief=True),
        *_stage_sections(result),
        _criteria_section(result),
        _risk_section(result),
        Section(
            "Margins",
            ["One slice at a time. Margins can all pass while a crossed cell fails."],
            _cell_table(result.margins),
        ),
        Section(
            "Cells",
            ["Every crossing of the slices. The launch criteria apply to these."],
            _cell_table(result.cells),
        ),
        *_traffic_sections(result),
        _box_fit_section(result),
        _curve_section(result),
        *([Section("The widest objects that stay exposed", crops=crops)] if crops else []),
    ]
    warnings = list(result.notes)
    if result.ok and (unmeasured := sum(cell.status == "unmeasured" for cell in result.cells)):
        warnings.append(
            f"{unmeasured} of {len(result.cells)} cells have no labels, and are not judged."
        )
    tone = "good" if result.ok else "bad"
    return Report("Streetveil evaluation", verdict, tone, facts, sections, warnings)


def _criteria_section(result: Evaluation) -> Section:
    measured = [cell for cell in result.cells if cell.exposed.objects]
    failures = result.failures[:_SHOWN_FAILURES]
    passing = sum(cell.status == "passes" for cell in measured)
    text = [
        (
            "A cell passes if the 95% upper bound on its exposed objects is within"
            f" {result.limit_per_1000:g} per 1,000. {passing} of {len(measured)} cells with labels"
            f" pass, and {len(result.cells) - len(measured)} are unmeasured."
        ),
        *(f"{'Also' if at else 'Worst'}: {failure}" for at, failure in enumerate(failures)),
    ]
    worst = sorted(measured, key=lambda cell: -cell.exposed.lower)[:_PLOTTED_CELLS]
    rows = [
        (
            cell.name,
            1000 * (cell.exposed.rate or 0),
            1000 * cell.exposed.lower,
            1000 * cell.exposed.upper,
            TONES[cell.status],
        )
        for cell in worst
    ]
    x_label = "exposed per 1,000, with one-sided 95% bounds; the dashed line is the limit"
    draw = partial(plots.plot_intervals, rows, x_label, result.limit_per_1000)
    heading = "Launch criteria: the worst cell decides"
    return Section(heading, text, plots=[("Exposed objects by cell", draw)], brief=True)


def _cell_table(cells: Sequence[Cell]) -> Table:
    rows = [
        [
            cell.name,
            f"{cell.exposed.objects:,}",
            f"{cell.exposed.events:,}",
            format_number(cell.exposed.rate and 1000 * cell.exposed.rate, 1),
            format_number(1000 * cell.exposed.upper if cell.exposed.objects else None, 1),
            cell.status,
            format_number(cell.labels_needed, 0),
        ]
        for cell in cells
    ]
    headings = [
        "Cell",
        "Labels",
        "Exposed",
        "Per 1,000",
        "Upper bound",
        "Standing",
        "More labels needed",
    ]
    return Table(headings, rows, [TONES[cell.status] for cell in cells])


def _risk_section(result: Evaluation) -> Section:
    risk = result.risk
    text = (
        f"{percent(risk.measured.rate)} of these pictures expose something"
        f" ({percent(risk.measured.low)} to {percent(risk.measured.high)}). If misses were"
        f" independent, that would be {percent(risk.typical)} of pictures with"
        f" {risk.typical_objects:g} objects, and {percent(risk.crowded)} of those with"
        f" {CROWD_OBJECTS}. For 1% of such crowds, at most"
        f" {1000 * risk.miss_rate_for_1_percent_of_crowds:.2f} objects in 1,000 could stay exposed."
    )
    return Section("Risk per picture", [text], brief=True)


def _stage_sections(result: Evaluation) -> Iterator[Section]:
    if len(result.stages) > 1:
        rows = [
            [
                stage.name,
                per_1000(stage.missed),
                per_1000(stage.exposed),
                percent(stage.blurred_share, 2),
            ]
            for stage in result.stages
        ]
        table = Table(["Stage", "Misses per 1,000", "Exposed per 1,000", "Blurred area"], rows)
        yield Section("What neighbouring views and frames add", table=table, brief=True)
    if views := result.views:
        worth = (
            "cannot be told, as none was missed in every view"
            if views.independent_views is None
            else f"is {views.independent_views:.2f}"
        )
        text = (
            f"{views.objects:,} objects have {views.views_per_object:.1f} views each. The detector"
            f" misses {percent(views.single_miss_rate)} of views, and"
            f" {percent(views.joint_miss_rate, 2)} of objects in all of theirs. The effective"
            f" number of independent views {worth}."
        )
        yield Section("Independent views", [text], brief=True)
    tracks = [
        [
            f"{exposure.scenario}, {stage.name}",
            f"{exposure.tracks:,}",
            format_number(exposure.frame_recall),
            f"{exposure.never_covered:,}",
            percent(exposure.covered_throughout),
            f"{exposure.longest_run_frames:,}",
            format_number(exposure.longest_run_s, 2),
            format_number(exposure.exposed_s, 2),
        ]
        for stage in result.stages
        for exposure in stage.exposure
    ]
    if tracks:
        headings = [
            "Scenario",
            "Tracks",
            "Frames covered",
            "Never covered",
            "Covered throughout",
            "Longest run, frames",
            "Longest run, s",
            "Exposed, s",
        ]
        yield Section("Exposure in video", table=Table(headings, tracks), brief=True)


def _traffic_sections(result: Evaluation) -> Iterator[Section]:
    if traffic := result.traffic:
        text = (
            f"Exposed per 1,000: {format_number(1000 * (traffic.weighted or 0), 1)} weighted"
            " by traffic,"
            f" and {format_number(1000 * (traffic.plain or 0), 1)} plain. Cells with"
            f" {percent(traffic.unmeasured)} of the weight have no labels and are left out."
        )
        rows = [
            [cell_name(key), percent(share), f"{rate.objects:,}", per_1000(rate)]
            for key, share, rate in traffic.cells
        ]
        table = Table(["Cell", "Weight", "Labels", "Exposed per 1,000"], rows)
        yield Section("Weighted by traffic", [text], table, brief=True)


def _box_fit_section(result: Evaluation) -> Section:
    found = [figures for figures in result.classes if figures.width_error_quantiles]
    widths = [figures.width_error_quantiles for figures in found]
    dilations = [figures.dilation_needed_quantiles for figures in found]
    rows = [
        [f"Width error, {at}% quantile", *(f"{quantiles[at]:+.0%}" for quantiles in widths)]
        for at in (widths[0] if found else ())
    ] + [
        [f"Dilation that covers {at}%", *(percent(quantiles[at], 0) for quantiles in dilations)]
        for at in (dilations[0] if found else ())
    ]
    text = (
        "Among the objects that were found. A box that is too narrow or off centre needs dilation"
        " to cover its object."
    )
    table = Table(["Figure", *(figures.name for figures in found)], rows)
    return Section("How well boxes fit", [text], table)


def _curve_section(result: Evaluation) -> Section:
    lines = [
        (figures.name, [point[2] for point in figures.curve], [point[1] for point in figures.curve])
        for figures in result.classes
    ]
    spots = [
        (f"{figures.name}, at its threshold", figures.recall, figures.precision)
        for figures in result.classes
        if figures.precision
    ]
    averages = "; ".join(
        f"{figures.name} {figures.ap_at_iou_35:.3f} at IoU 0.35"
        f" and {figures.ap_at_iou_50:.3f} at 0.5"
        for figures in result.classes
    )
    footnote = (
        f"Footnote, COCO's average precision: {averages}. It misleads here: it averages over"
        " thresholds that nobody uses, and weighs a needless blur as heavily as a published face."
    )
    draw = partial(plots.plot_curves, lines, spots, "recall", "precision")
    return Section("Precision and recall", [footnote], plots=[("Precision against recall", draw)])
