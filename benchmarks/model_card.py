"""Measure the shipped models on the tuning sets, and write the figures into their cards and page.

python -m benchmarks.model_card STREETS

STREETS is the folder where `benchmarks.street_frames` wrote the street tuning set.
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
MODELS = ("standard", "fast", "large")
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
        return targets(self.labels, self.found(MODELS[0]), self.kind)

    def covered(self, model):
        """Which labels are hidden at the model's own thresholds."""
        return are_covered(
            self.labels, self.found(model), load_model(model).card.thresholds_by_kind
        )


def print_recall(trial):
    peers = {path.stem: read_coco(path) for path in sorted(trial.folder.glob("peers/*.json"))}
    detections = {f"`{model}`": trial.found(model) for model in MODELS} | peers
    hits = [are_found(trial.labels, found, trial.kind) for found in detections.values()]
    rows = [
        [name, len(at), *(f"{hit[at].mean():.3f}" for hit in hits)]
        for name, at in slices_of(trial.labels, trial.rows()).items()
    ]
    print_table([trial.title, "Objects", *detections], rows)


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


def print_defaults(shares):
    cards = [load_model(model).card for model in MODELS]
    rows = [
        ["Training crops", *(f"{card.crops:,}" for card in cards)],
        [
            "Thresholds for faces and plates",
            *("{}, {}".format(*c.thresholds_by_kind) for c in cards),
        ],
        *([name, *(f"{shares[model][name]:.2%}" for model in MODELS)] for name in shares["fast"]),
    ]
    print_table(["At the defaults", *(f"`{model}`" for model in MODELS)], rows)


def evaluate_streets(streets, model, scratch):
    return evaluate_files(LABELS, blur_streets(streets, scratch / model, ["--model", model]))


def write_card(name, trials, shares, headline):
    model, recalls = load_model(name), {}
    for trial in trials:
        hits = are_found(trial.labels, trial.found(name), trial.kind)[trial.rows()]
        recalls[trial.title.lower()] = {"objects": len(hits), "recall": round(hits.mean(), 4)}
    measured = {
        "streets": {
            "identifiable_objects": headline.identifiable_exposed.objects,
            "identifiable_exposed": headline.identifiable_exposed.events,
            "false_share": round(headline.false_share, 5),
            "worst_false_share": round(headline.worst_false_share, 4),
            "signs": headline.signs_spoilt.objects,
            "signs_spoilt": headline.signs_spoilt.events,
        },
        "recall_at_1_false_per_megapixel": recalls,
        "at_the_thresholds": {key.lower(): round(float(one), 4) for key, one in shares.items()},
    }
    card = model.card.model_copy(update={"measured": model.card.measured | measured})
    (model.folder / CARD).write_bytes(card.to_bytes())


def main(streets, scratch):
    trials = [
        Trial("Faces", DATA / "faces", Kind.FACE, scratch),
        Trial("Plates", DATA / "plates", Kind.PLATE, scratch),
    ]
    on_streets = {model: evaluate_streets(streets, model, scratch) for model in MODELS}
    shares = {
        model: {f"{one.title} covered": one.covered(model)[one.rows()].mean() for one in trials}
        | false_area.figures(model)
        for model in MODELS
    }
    with redirect_stdout(StringIO()) as text:
        rows = [[f"`{model}`", *format_figures(result)] for model, result in on_streets.items()]
        print_table(["On streets", *HEADINGS], rows)
        print_defaults(shares)
        print("Recall at one false box a megapixel:\n")
        for trial in trials:
            print_recall(trial)
        print(f"With `{MODELS[0]}`:\n")
        print_turned(trials, scratch)
        print_dark(trials[0].labels)
        for trial in trials:
            print_launch_criteria(trial)
    for model in MODELS:
        write_card(model, trials, shares[model], on_streets[model].headline)
    between = r"(?s)(?<=<!-- measured -->\n).*(?=<!-- end of measured -->)"
    PAGE.write_text(re.sub(between, lambda _: text.getvalue(), PAGE.read_text()))
    print(text.getvalue())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
