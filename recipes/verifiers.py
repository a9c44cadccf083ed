"""Fit the verifiers of the shipped models, and put them into this checkout.

python recipes/verifiers.py CORPUS [open]

With `open`, only that model's is fitted, and CORPUS needs only the sets of `open.toml`.
"""

import hashlib
import sys
from pathlib import Path

import numpy as np

from streetveil.detect.architecture import ARCHITECTURES
from streetveil.detect.model import CARD, DETECTOR, OPEN_MODEL, VERIFIER, load_model
from streetveil.pipeline.engines.pool import available_cores
from streetveil.train.corpus import TrainingSet
from streetveil.train.recipe import SetChoice, read_recipe
from streetveil.train.terms import check_commercial, credit_set
from streetveil.train.training import add_checked_boxes
from streetveil.train.verifier import Examples, collect_examples, fit_head

RECIPES = Path(__file__).parent


def collect(corpus, recipe_name, model_name, count, objects_from, objects):
    """Draw `count` examples from a recipe's sets, and further real objects from one of them."""
    recipe = read_recipe(RECIPES / recipe_name, corpus, teacher=model_name)
    model, sets = load_model(model_name), [TrainingSet(choice) for choice in recipe.sets]
    check_commercial(recipe, sets, model, None)
    add_checked_boxes(recipe.checked_boxes, sets, recipe.commercial)
    rich = TrainingSet(SetChoice(labels=corpus / objects_from / "labels.json", complete=False))
    graph, cores = model.graphs[DETECTOR], available_cores()
    parts = [
        collect_examples(graph, chosen, wanted, seed, cores, lambda _: None)
        for seed, (chosen, wanted) in enumerate([(sets, count), ([rich], objects)])
    ]
    return parts, [credit_set(dataset) for dataset in sets if not dataset.choice.unlabelled]


def install(model_names, parts, credits_):
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    head = fit_head(Examples(*map(np.concatenate, columns)), None, 0).to_bytes()
    for model in map(load_model, model_names):
        sha256 = model.card.sha256 | {VERIFIER: hashlib.sha256(head).hexdigest()}
        data = tuple(dict.fromkeys((*model.card.data, *credits_)))
        card = model.card.model_copy(update={"sha256": sha256, "data": data})
        (model.folder / VERIFIER).write_bytes(head)
        (model.folder / CARD).write_bytes(card.to_bytes())


def main(corpus, only=None):
    parts, credits_ = collect(Path(corpus), "open.toml", OPEN_MODEL, 22_000, "open-cars", 3000)
    install([OPEN_MODEL], parts, credits_)
    if only != OPEN_MODEL:
        # `open` makes more mistakes, so its examples teach the other models' verifier too.
        more, others = collect(
            Path(corpus), "streets.toml", "standard", 20_000, "faces-wider", 4000
        )
        install(ARCHITECTURES, parts + more, credits_ + others)


if __name__ == "__main__":
    main(*sys.argv[1:])
