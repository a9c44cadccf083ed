"""Measure the shipped models on the tuning sets, and write the figures into their cards and page.

python -m benchmarks.model_card STREETS [MODEL...]

STREETS is the folder where `benchmarks.street_frames` wrote the street tuning set. If models are
named, only those are measured, and the page takes the others' figures from their cards.
"""

import re
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from benchmarks import false_area
from benchmarks.common import DATA, labelled_photos, print_table
from benchmarks.judging import are_covered, are_found, judge, slices_of, targets, write_turned
from benchmarks.street_frames import LABELS
from benchmarks.streets import HEADINGS, blur_streets, format_figures
from streetveil import Kind, Settings, detect_array, detect_files, evaluate_files
from streetveil.detect.model import CARD, load_model
from streetveil.files.coco import list_categories, make_annotation, parse_coco, read_coco
from streetveil.geometry import boxes
from streetveil.train.augmentations import darken

PAGE = Path(__file__).parents[1] / "docs/model-card.md"
MODELS = ("standard", "fast", "large", "open")
RECALL = "recall_at_1_false_per_megapixel"
DARK_STOPS, FULL_WELL_ELECTRONS = 3, 4000
MIN_TURNED_PX = 24


class Trial:
    """One class of a labelled set, and what each model finds in it."""

    def __init__(self, title, folder, kind, scratch):
        self.title, self.folder, self.kind = title, folder, kind
        self.labels = read_coco(folder / "labels.json")
        self.paths = {model: scratch / f"{folder.name}-{model}.json" for model in MODELS}

    def found(self, model):
        """Its detections, which are made once."""
        if not self.paths[model].exists():
            detect_files(self.folder / "images", self.paths[model], model=model)
        return read_coco(self.paths[model])

    def rows(self):
        """The labels that count."""
        return targets(self.labels, self.labels, self.kind)

    def recall_by_slice(self, found):
        """The recall of some detections at one false box a megapixel."""
        hits, slices = are_found(self.labels, found, self.kind), slices_of(self.labels, self.rows())
        return {name: round(float(hits[at].mean()), 3) for name, at in slices.items()}

    def covered(self, model):
        """Which labels are hidden at the model's own thresholds."""
        return are_covered(
            self.labels, self.found(model), load_model(model).card.thresholds_by_kind
        )


def print_recall(trial, cards):
    columns = {f"`{model}`": card.measured[RECALL][trial.title] for model, card in cards.items()}
    for path in sorted(trial.folder.glob("peers/*.json")):
        columns[path.stem] = trial.recall_by_slice(read_coco(path))
    rows = [
        [name, len(at), *(f"{column[name]:.3f}" for column in columns.values())]
        for name, at in slices_of(trial.labels, trial.rows()).items()
    ]
    print_table([trial.title, "Objects", *columns], rows)


def print_turned(trials, scratch):
    shares = []
    for upright in trials:
        folder = write_turned(upright.folder, scratch / f"turned-{upright.folder.name}")
        trial = Trial("", folder, upright.kind, scratch)
        rows = upright.rows()
        rows = rows[boxes.sizes(upright.labels.xyxy[rows])[:, 0] >= MIN_TURNED_PX]
        share = trial.covered(MODELS[0])[rows].mean()
        shares.append(f"{share:.1%} of {len(rows):,} {upright.title.lower()}")
    print(
        f"- **Turned by 90° or 270°, with no tag:** {' and '.join(shares)} that are"
        f" {MIN_TURNED_PX} px wide or more are covered."
    )


def print_dark(labels):
    rng, listed = np.random.default_rng(0), {True: [], False: []}
    for at, (_, rgb, _) in enumerate(labelled_photos("faces")):
        dark = darken(rgb, DARK_STOPS, FULL_WELL_ELECTRONS, rng)
        for toned, found in listed.items():
            rows = detect_array(dark, settings=Settings(tone_mapping=toned)).rows()
            found += [
                make_annotation(at, kind, xyxy) | {"score": score} for *xyxy, score, kind in rows
            ]
    images = [
        {"id": at, "file_name": one.name, "width": one.size_wh[0], "height": one.size_wh[1]}
        for at, one in enumerate(labels.images)
    ]
    files = (
        parse_coco({"images": images, "categories": list_categories(), "annotations": one}, "dark")
        for one in listed.values()
    )
    toned, plain = (judge(labels, one).recall_at_false_rate(Kind.FACE)["all"] for one in files)
    print(
        f"- **Simulated darkness** ({DARK_STOPS} stops less light, with sensor noise): face recall"
        f" is {toned:.3f} with tone mapping and {plain:.3f} without."
    )


def print_launch_criteria(trial):
    result = evaluate_files(trial.folder / "labels.json", trial.paths[MODELS[0]])
    verdict = "are met" if result.ok else "are not met"
    print(f"- **The launch criteria {verdict} for {trial.title.lower()}.**", *result.failures[:1])


def print_tables(trials):
    cards = {model: load_model(model).card for model in MODELS}
    rows = [[f"`{model}`", *card.measured["streets"].values()] for model, card in cards.items()]
    print_table(["On streets", *HEADINGS], rows)
    shares = [card.measured["at_the_thresholds"] for card in cards.values()]
    rows = [
        ["Training crops", *(f"{card.crops:,}" for card in cards.values())],
        [
            "Thresholds for faces and plates",
            *("{}, {}".format(*card.thresholds_by_kind) for card in cards.values()),
        ],
        *([name, *(f"{one[name]:.2%}" for one in shares)] for name in shares[0]),
    ]
    print_table(["At the defaults", *(f"`{model}`" for model in MODELS)], rows)
    print("Recall at one false box a megapixel:\n")
    for trial in trials:
        print_recall(trial, cards)


def print_details(trials, scratch):
    print_turned(trials, scratch)
    print_dark(trials[0].labels)
    for trial in trials:
        print_launch_criteria(trial)


def write_card(name, streets, trials, scratch):
    result = evaluate_files(LABELS, blur_streets(streets, scratch / name, ["--model", name]))
    shares = {f"{one.title} covered": one.covered(name)[one.rows()].mean() for one in trials}
    shares |= false_area.figures(name)
    measured = {
        "streets": dict(zip(HEADINGS, format_figures(result), strict=True)),
        RECALL: {trial.title: trial.recall_by_slice(trial.found(name)) for trial in trials},
        "at_the_thresholds": {key: round(float(share), 4) for key, share in shares.items()},
    }
    model = load_model(name)
    card = model.card.model_copy(update={"measured": model.card.measured | measured})
    (model.folder / CARD).write_bytes(card.to_bytes())


def write_page(part, print_part):
    with redirect_stdout(StringIO()) as text:
        print_part()
    between = rf"(?s)(?<=<!-- {part} -->\n).*(?=<!-- end of {part} -->)"
    PAGE.write_text(re.sub(between, lambda _: text.getvalue(), PAGE.read_text()))
    print(text.getvalue(), flush=True)


def main(streets, models, scratch):
    trials = [
        Trial("Faces", DATA / "faces", Kind.FACE, scratch),
        Trial("Plates", DATA / "plates", Kind.PLATE, scratch),
    ]
    for model in models:
        write_card(model, streets, trials, scratch)
    write_page("tables", lambda: print_tables(trials))
    if MODELS[0] in models:
        write_page("details", lambda: print_details(trials, scratch))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), sys.argv[2:] or MODELS, Path(folder))
