"""What to train on, and for how long."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from streetveil.detect.architecture import ModelName
from streetveil.errors import UsageError
from streetveil.files.documents import Strict, describe_invalid_field, read_toml, validate

#: The defaults that differ when training starts from scratch.
FROM_SCRATCH = {"start": "scratch", "crops": 200_000, "rate": 0.01}
# The keys that have an effect when only the verifier is trained.
_VERIFIER_KEYS = {
    *("sets", "name", "commercial", "start", "crops"),
    *("checked_boxes", "verifier_examples", "seed"),
}


class SetChoice(Strict):
    """One labelled set.

    Attributes:
        labels: A COCO file. Its photos are in `images` beside it, or else right beside it.
        images: Another folder that holds the photos.
        weight: How often it is drawn from, relative to the other sets.
        complete: False if objects of the labelled class were left out, such as distant plates.
        unlabelled: It holds objects but no labels, so only a teacher's outputs are learnt from it.
        no_other_class: Patterns for the names of photos that hold nothing of the class that the
            set does not label, such as no plates in a sports hall.
        leave_out: Patterns for the names of photos that are not to be used, such as a drive that
            is kept for tuning.
        free_of: The classes of which this background hides no object outside its ignore regions.
            Their mined boxes are false, however real they look to a network.
    """

    labels: Path
    images: Path | None = None
    weight: Annotated[float, Field(gt=0)] = 1.0
    complete: bool = True
    unlabelled: bool = False
    no_other_class: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    free_of: frozenset[Literal["face", "plate"]] = frozenset()


class Recipe(Strict):
    """A training run. One crop is 256 x 256 pixels' worth of training picture.

    Attributes:
        commercial: Refuse any set, model or table that is not known to allow commercial use.
        start: `scratch`, a shipped model's name, or a model's folder. `shipped` is `standard`.
        network: The shape of a network that starts from scratch. By default, `standard`.
        backbone: A ResNet-18's safetensors file, from which a new `large` takes its backbone.
        teacher: A model whose scores and boxes are learnt along with the labels.
        crops: How long the detector is trained. With 0, only the verifier is.
        minutes: The run cools down and ends after this long, if its crops are not done sooner.
        batch: Pictures of 512 x 512 pixels in a step.
        reuse: How many times each picture is learnt from, on average.
        compile: On a GPU, compile the step first. That takes a minute or two, and needs Triton.
        fonts: A folder of TrueType fonts for painted plates and signs. By default, Pillow's own.
        cooling: The closing share of the run, over which the learning rate falls to nothing.
        hardship: Scales the chance of every damaging augmentation.
        close_ups: The share of pictures that hold only close-ups, as a second look sees them.
        frozen_stages: How many of the backbone's first stages are left as they are, to save time.
        keep_start: The share of the starting model that is mixed back into the trained weights.
        hard_objects: How many times more often an object is drawn if the starting model misses it.
        mining_rounds: How often the backgrounds are searched for false boxes to train against.
        mining_megapixels: How much of the backgrounds one round searches.
        checked_boxes: Lines from the tables of mined boxes, whose verdicts someone has checked.
        weak_cells: The JSON of an evaluation, whose weak cells are drawn more often.
        gate_crops: On how much training picture the gate is chosen; 0 for a model without one.
        gate_shrink: How much smaller the gate's first search is; 1 for a model without a gate.
        verifier_examples: How many close-ups the verifier learns from, besides the checked boxes;
            0 for a model without one.
    """

    sets: Annotated[tuple[SetChoice, ...], Field(min_length=1)]
    name: str | None = None
    commercial: bool = False
    start: str = "shipped"
    network: ModelName | None = None
    backbone: Path | None = None
    teacher: str | None = None
    crops: Annotated[int, Field(ge=0)] = 20_000
    minutes: Annotated[float, Field(gt=0)] | None = None
    batch: Annotated[int, Field(ge=1, le=256)] = 8
    reuse: Annotated[int, Field(ge=1, le=16)] = 1
    compile: bool = False
    fonts: Path | None = None
    rate: Annotated[float, Field(gt=0, le=0.1)] = 0.002
    cooling: Annotated[float, Field(gt=0, le=1)] = 0.5
    hardship: Annotated[float, Field(ge=0, le=2)] = 1.0
    close_ups: Annotated[float, Field(ge=0, le=1)] = 0.0
    frozen_stages: Annotated[int, Field(ge=0, le=4)] = 0
    keep_start: Annotated[float, Field(ge=0, lt=1)] = 0.0
    hard_objects: Annotated[float, Field(ge=1, le=10)] = 1.0
    mining_rounds: Annotated[int, Field(ge=0, le=100)] = 0
    mining_megapixels: Annotated[float, Field(gt=0)] = 1000
    checked_boxes: Path | None = None
    weak_cells: Path | None = None
    gate_crops: Annotated[int, Field(ge=0)] = 2000
    gate_shrink: Literal[1, 2, 4] = 2
    verifier_examples: Annotated[int, Field(ge=0, le=200_000)] = 5000
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.hard_objects > 1 and self.start == "scratch":
            raise ValueError("hard_objects needs a model to start from, whose misses they are")
        if not self.crops and (self.start == "scratch" or not self.verifier_examples):
            raise ValueError("crops = 0 trains only a verifier, so it needs examples and a start")
        if not self.crops and (idle := sorted(self.model_fields_set - _VERIFIER_KEYS)):
            raise ValueError(f"crops = 0 trains only a verifier, so leave out {', '.join(idle)}")
        if self.keep_start and self.start == "scratch":
            raise ValueError("keep_start needs a model to start from")
        if self.frozen_stages and self.start == "scratch" and not self.backbone:
            raise ValueError("frozen_stages needs a model or a backbone to start from")
        if self.network and self.start != "scratch":
            raise ValueError("network is for a start from scratch: a model keeps its own shape")
        if self.backbone and self.network != "large":
            raise ValueError("backbone is for a new network of the shape `large`")
        if not self.teacher and any(choice.unlabelled for choice in self.sets):
            raise ValueError("an unlabelled set needs a teacher")
        return self


def _read_extended(path: Path) -> dict[str, Any]:
    """Read a recipe's keys. With `extends`, it takes the rest from a recipe in the same folder."""
    values: dict[str, Any] = read_toml(path)
    base = validate(str, values.pop("extends", ""), path, "extends")
    if base and Path(base).name != base:
        raise UsageError(f"{path}: it extends {base}, which is not beside it. Move one of the two.")
    return {**read_toml(path.with_name(base)), **values} if base else values


def read_recipe(
    path: Path | None,
    data_folder: Path | None = None,
    more: Sequence[SetChoice] = (),
    **changes: Any,
) -> Recipe:
    """Read a recipe, add the sets in `more`, and apply those `changes` that are not None.

    Its paths are relative to `data_folder`, or else to the recipe's own folder. The checked boxes
    are kept with the recipe, so their path is always relative to it.
    """
    values = _read_extended(path) if path else {}
    root = data_folder or (path.parent if path else Path())
    sets = []
    for choice in validate(list[SetChoice], values.pop("sets", []), path, "sets"):
        paths = {"labels": root / choice.labels, "images": choice.images and root / choice.images}
        sets.append(choice.model_copy(update=paths))
    for key in ("fonts", "backbone"):
        if isinstance(values.get(key), str):
            values[key] = root / values[key]
    if path and isinstance(values.get("checked_boxes"), str):
        values["checked_boxes"] = path.parent / values["checked_boxes"]
    values |= {key: change for key, change in changes.items() if change is not None}
    if str(values.get("start")).strip().lower() == "scratch":
        values["start"] = "scratch"
    if not (sets or more):
        raise UsageError("there is nothing to train on. Name a COCO file, or give --recipe.")
    defaults = FROM_SCRATCH if values.get("start") == "scratch" else {}
    try:
        return Recipe.model_validate(defaults | values | {"sets": [*sets, *more]})
    except ValidationError as error:
        raise UsageError(f"{path or 'the recipe'}: {describe_invalid_field(error)}") from error
