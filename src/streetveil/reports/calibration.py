"""A calibration as a report."""

from functools import partial

from streetveil.evaluate.calibration import Calibration, Point
from streetveil.kinds import MAIN_KINDS
from streetveil.reports import plots
from streetveil.reports.document import Report, Section, Table, format_number, percent
from streetveil.reports.headline import build_headline_section

_HEADINGS = (
    *(f"{kind.label.capitalize()} threshold" for kind in MAIN_KINDS),
    "Blurred area",
    "Effective recall",
    "Cost a picture",
)
_BINDING = {
    "area budget": "The area budget binds.",
    "candidate floor": "The budget does not bind: every candidate fits, so their floor does.",
    "nothing fits": (
        "No threshold that hides anything fits the budget. Raise it, or measure area on your"
        " streets with --streets."
    ),
}


def build_calibration_report(result: Calibration, facts: dict[str, str]) -> Report:
    """Build the report. `facts` names the input files."""
    chosen, ratio = result.chosen, result.by_cost_ratio
    listed = ", ".join(f"{label} {value:.4g}" for label, value in chosen.thresholds.items())
    verdict = (
        f"Thresholds: {listed}."
        f" Cap {percent(result.cap, 2)}, spend {percent(chosen.blurred_share, 2)}."
        f" {_BINDING[result.binding]} Effective recall is"
        f" {'unknown' if chosen.recall is None else percent(chosen.recall)}."
    )
    below = (
        f" That is below the candidates' floor of {result.floor:.3g}, so its true area is larger"
        " still."
    )
    text = [
        (
            f"Step 1 weighs one box at a time. A miss costs ${result.miss_cost:,.2f} and a needless"
            f" blur ${result.false_cost:.2g}, "
            "which gives"
            f" {ratio.thresholds['face']:.2e}.{below * (ratio.thresholds['face'] < result.floor)}"
        ),
        (
            "Step 2 prices blur as it adds up: by your ratings, a picture is unusable with a"
            f" chance of {result.unusable_scale:.3f} × area^{result.unusable_power:.2f}, the area"
            " in percent."
        ),
        (
            "Step 3 takes the most recall whose area, after dilation, fits one budget that both"
            " classes share."
        ),
        (
            "Effective recall is the share of labelled objects that are covered, as `evaluate`"
            " gives it for the detector alone at these thresholds, over all classes together."
        ),
    ]
    steps = {
        "1. Cost ratio": ratio,
        "2. Least expected cost": result.least_cost,
        "3. Within the budget": chosen,
    }
    rows = [
        [name, *(_format_point(point) if point else ["needs labels"] * len(_HEADINGS))]
        for name, point in steps.items()
    ]
    larger = [
        [percent(cap, 2), *_format_point(point), _format_gain(chosen, point)]
        for cap, point in result.larger
    ]
    sections = [
        Section("Three steps", text, Table(["Step", *_HEADINGS], rows), brief=True),
        Section(
            "What a larger budget would buy",
            table=Table(["Cap", *_HEADINGS, "Misses saved per 1,000"], larger),
            brief=True,
        ),
        _frontier_section(result),
    ]
    if result.headline and result.headline_before:
        columns = {"Present thresholds": result.headline_before, "Calibrated": result.headline}
        sections.insert(0, build_headline_section(columns))
    tone = "good" if result.ok else "bad"
    return Report("Streetveil calibration", verdict, tone, facts, sections, result.notes)


def _format_point(point: Point) -> list[str]:
    cost = "–" if point.cost_per_picture is None else f"${point.cost_per_picture:,.3f}"
    thresholds = (f"{threshold:.3g}" for threshold in point.thresholds.values())
    return [*thresholds, percent(point.blurred_share, 2), format_number(point.recall), cost]


def _format_gain(before: Point, after: Point) -> str:
    if before.recall is None or after.recall is None:
        return "–"
    return f"{1000 * (after.recall - before.recall):.1f}"


def _frontier_section(result: Calibration) -> Section:
    def height(point: Point) -> float:
        return point.thresholds["face"] if point.recall is None else point.recall

    points = [point for point in result.frontier if point.blurred_share]
    areas = [100 * point.blurred_share for point in points]
    line = ("best for each budget", areas, [height(point) for point in points])
    marked = {"within the budget": result.chosen, "least expected cost": result.least_cost}
    spots = [
        (name, 100 * point.blurred_share, height(point))
        for name, point in marked.items()
        if point and point.blurred_share
    ]
    measure = "threshold" if result.chosen.recall is None else "effective recall"
    x_label = "blurred area, % of a picture"
    draw = partial(plots.plot_curves, [line], spots, x_label, measure, log_x=bool(points))
    return Section(f"Area against {measure}", plots=[(f"Blurred area against {measure}", draw)])
