"""Which terms pass into a model's weights, and keeping a commercial run free of the others."""

import re
from collections.abc import Sequence

from streetveil.detect.model import NON_COMMERCIAL_TERMS, DataCredit, Model, load_model
from streetveil.errors import UsageError
from streetveil.train.corpus import TrainingSet
from streetveil.train.recipe import Recipe

_WANTED = "the recipe asks for commercial terms"


def credit_set(dataset: TrainingSet) -> DataCredit:
    """Describe a set for a model's card."""
    coco = dataset.coco
    labeller = str(coco.info.get("labelled_by") or "not stated")
    return DataCredit(
        name=dataset.name,
        images=len(coco.images),
        objects=int((~coco.ignored).sum()),
        licence=str(coco.info.get("licence") or coco.info.get("license") or "not stated"),
        labelled_by="a teacher network (model-labelled)" if dataset.choice.unlabelled else labeller,
    )


def describe_terms(credits_: Sequence[DataCredit], is_commercial: bool) -> str:
    """Say whether a model's sets allow commercial use, or which of them forbid it."""
    if is_commercial:
        return "Trained only on data that is stated to allow commercial use."
    restricted = [credit.name for credit in credits_ if _forbids_commerce(credit)]
    if not restricted:
        return "The licences of the data, listed here, may apply to these weights."
    names = ", ".join(dict.fromkeys(restricted))
    return f"{NON_COMMERCIAL_TERMS}: {names}."


def check_commercial(
    recipe: Recipe, sets: Sequence[TrainingSet], start: Model | None, teacher: Model | None
) -> None:
    """Refuse a commercial recipe unless all that it learns from is known to allow such use."""
    if not recipe.commercial:
        return
    for dataset in sets:
        credit = credit_set(dataset)
        if _forbids_commerce(credit):
            raise UsageError(
                f"{dataset.choice.labels}: {_WANTED}, which this set's licence forbids"
                f" ({credit.licence}). Leave the set out."
            )
        if dataset.coco.info.get("commercial") is not True:
            raise UsageError(
                f"{dataset.choice.labels}: {_WANTED}, and this set does not say that it allows"
                ' them. If its photos and labels do, put "commercial": true in its info.'
            )
    remedies = (
        (start, "Give --from open or --from scratch, or"),
        (teacher, "Leave out --teacher, or give"),
    )
    for model, remedy in remedies:
        if model and not model.card.commercial:
            raise UsageError(
                f"{model.name}: {_WANTED}, and this model was not trained under them. {remedy} a"
                " model that was."
            )


def choose_checker(
    sets: Sequence[TrainingSet], start: Model | None, teacher: Model | None
) -> Model | None:
    """Choose the model that checks mined boxes. `large` may bring no new terms into a run."""
    inherited = [credit for model in (start, teacher) if model for credit in model.card.data]
    is_restricted = any(map(_forbids_commerce, [*inherited, *map(credit_set, sets)]))
    return load_model("large") if is_restricted else teacher


def _forbids_commerce(credit: DataCredit) -> bool:
    return bool(re.search(r"\bnc\b|non.?commercial", credit.licence, re.IGNORECASE))
