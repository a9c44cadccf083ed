"""What to train on, and for how long."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from streetveil.errors import UsageError
from streetveil.files.documents import Strict, describe, read_toml, validated

#: What differs when training starts from nothing.
FROM_SCRATCH = {"start": "scratch", "crops": 200_000, "rate": 0.01, "gate_crops": 100_000}


class SetChoice(Strict):
    """One labelled set.

    Attributes:
        labels: A COCO file. Its photos are in `images` beside it, or else right beside it.
        images: Another folder that holds the photos.
        weight: How often it is drawn from, relative to the other sets.
        complete: False if objects of the labelled class were left out, such as distant plates.
    """

    labels: Path
    images: Path | None = None
    weight: Annotated[float, Field(gt=0)] = 1.0
    complete: bool = True


class Recipe(Strict):
    """A training run. One crop is 256 x 256 pixels' worth of training picture.

    Attributes:
        start: `shipped`, `scratch`, or a model's folder.
        cooling: The closing share of the run, over which the learning rate falls to nothing.
        hardship: Scales the chance of every damaging augmentation.
        hard_objects: How many times more often an object is drawn if the starting model misses it.
        weak_cells: The JSON of an evaluation, whose weak cells are drawn more often.
        gate_crops: How long the content gate trains; 0 for a model without one.
    """

    sets: Annotated[tuple[SetChoice, ...], Field(min_length=1)]
    name: str | None = None
    start: str = "shipped"
    crops: Annotated[int, Field(gt=0)] = 20_000
    rate: Annotated[float, Field(gt=0, le=0.1)] = 0.002
    cooling: Annotated[float, Field(gt=0, le=1)] = 0.5
    hardship: Annotated[float, Field(ge=0, le=2)] = 1.0
    hard_objects: Annotated[float, Field(ge=1, le=10)] = 1.0
    weak_cells: Path | None = None
    gate_crops: Annotated[int, Field(ge=0)] = 0
    gate_shrink: Literal[1, 2, 4] = 2
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _has_misses(self) -> Self:
        if self.hard_objects > 1 and self.start == "scratch":
            raise ValueError("hard_objects needs a model to start from, whose misses they are")
        return self


def read_recipe(
    path: Path | None,
    data_folder: Path | None = None,
    more: Sequence[SetChoice] = (),
    **changes: Any,
) -> Recipe:
    """A recipe file, whose sets lie under `data_folder` or beside it, with additions.

    A change of None is no change.
    """
    values = read_toml(path) if path else {}
    root = data_folder or (path.parent if path else Path())
    listed = validated(list[SetChoice], values.pop("sets", []), path, "sets")
    sets = [
        one.model_copy(
            update={"labels": root / one.labels, "images": one.images and root / one.images}
        )
        for one in listed
    ]
    values |= {key: change for key, change in changes.items() if change is not None}
    if not (sets or more):
        raise UsageError("there is nothing to train on. Name a COCO file, or give --recipe.")
    try:
        return Recipe.model_validate(
            (FROM_SCRATCH if values.get("start") == "scratch" else {})
            | values
            | {"sets": [*sets, *more]}
        )
    except ValidationError as error:
        raise UsageError(f"{path or 'the recipe'}: {describe(error)}") from error
