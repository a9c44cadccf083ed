"""Drawing the verifier's examples, and fitting its head."""

from dataclasses import replace

import numpy as np
import pytest
from support import box, coco, put
from train.sets import demo_background, demo_set, run_train

from streetveil import InputError, Kind, UsageError, demo
from streetveil.detect.close_ups import Pyramid, cut_crop
from streetveil.detect.detector import Detector
from streetveil.detect.model import CARD, DETECTOR, VERIFIER, load_model
from streetveil.detect.verifier import FEATURES, Encoder, Verifier, read_head
from streetveil.settings import Settings
from streetveil.train.corpus import TrainingSet
from streetveil.train.examples import draw_examples
from streetveil.train.export import export_with_head
from streetveil.train.recipe import SetChoice, read_recipe
from streetveil.train.training import CHECKPOINT, train
from streetveil.train.verifier import Examples, fit_head


def verdicts_of(labels, **choice):
    dataset = TrainingSet(SetChoice(labels=labels, **choice))
    searcher = Detector(load_model(), Settings()).searcher
    drawn = draw_examples(dataset, searcher, 100, np.random.default_rng(0))
    return {(one.kind, one.is_real) for one in drawn if one.size_px > 40}


def test_labels_are_real_and_a_box_where_they_have_none_is_false(tmp_path):
    assert verdicts_of(demo_set(tmp_path / "a")) >= {(Kind.FACE, True), (Kind.PLATE, True)}
    assert verdicts_of(demo_background(tmp_path / "b")) == {(Kind.FACE, False), (Kind.PLATE, False)}


def test_a_box_that_may_be_real_is_never_taught_as_false(tmp_path):
    whole = [box("street.jpg", (0, 0, *demo.SIZE_WH), label) for label in ("face", "plate")]
    ignored = demo_background(tmp_path, [one | {"iscrowd": 1} for one in whole])
    assert verdicts_of(ignored) == set()
    speck = [box("street.jpg", (0, 0, 10, 10), "face")]
    incomplete = coco(tmp_path / "few.json", {"street.jpg": demo.SIZE_WH}, speck)
    assert verdicts_of(incomplete, complete=False) == set()


def made_up_examples(count):
    """Real objects raise one feature of their class. Some of them pass for unlabelled."""
    rng, kind = np.random.default_rng(0), np.arange(count) % 2
    is_object, is_forgotten = rng.random(count) < 0.5, rng.random(count) < 0.05
    features = rng.normal(0, 1, (count, FEATURES))
    features[:, :200] += 2 * is_object[:, None]
    is_real, photo = is_object & ~is_forgotten, np.arange(count) // 2
    sizes_px = np.full(count, 32.0)
    return Examples(
        features.astype(np.float16), kind, is_real, ~is_real, sizes_px, photo
    ), is_object


def test_a_new_head_is_not_taught_to_miss_the_objects_that_nobody_labelled():
    examples, is_object = made_up_examples(2000)
    logits = fit_head(examples, None, 0).classify(examples.features.astype(np.float32))
    own = logits[np.arange(len(logits)), examples.kind]
    assert ((own > 0) == is_object).all()
    assert own[is_object & ~examples.is_real].min() > 2


def test_too_few_examples_give_no_new_head():
    assert fit_head(made_up_examples(500)[0], None, 0) is None


def test_a_run_that_learns_nothing_says_so_and_writes_no_model(tmp_path):
    labels = demo_set(tmp_path)
    coco(labels, {"street.jpg": demo.SIZE_WH}, [box("street.jpg", (5, 5, 2, 2))])
    recipe = read_recipe(None, more=[SetChoice(labels=labels, complete=False)], crops=0)
    with pytest.raises(InputError, match="too few examples for a verifier"):
        train(recipe, tmp_path / "run")
    assert not (tmp_path / "run" / CARD).exists()


@pytest.mark.parametrize("names", [[CARD], [CHECKPOINT], [CARD, CHECKPOINT]])
def test_the_verifier_alone_is_never_written_over_a_model_or_a_run(tmp_path, names):
    recipe = read_recipe(None, more=[SetChoice(labels=demo_set(tmp_path))], crops=0)
    own = [put(tmp_path / "run" / name, "own") for name in names]
    with pytest.raises(UsageError, match="would be overwritten"):
        train(recipe, tmp_path / "run")
    assert {path.read_text() for path in own} == {"own"}


def test_a_models_first_verifier_lowers_its_thresholds(tmp_path):
    old = load_model("fast")
    sha256 = {name: value for name, value in old.card.sha256.items() if name != VERIFIER}
    card = old.card.model_copy(
        update={"sha256": sha256, "thresholds": {"face": 0.35, "plate": 0.05}}
    )
    recipe = read_recipe(None, more=[SetChoice(labels=tmp_path)], crops=0)
    new = export_with_head(tmp_path, replace(old, card=card), read_head(old), recipe, [])
    assert new.thresholds == {"face": 0.11, "plate": 0.05}


@pytest.mark.parametrize(
    "change", [{"start": "scratch"}, {"verifier_examples": 0}, {"mining_rounds": 2}]
)
def test_a_run_of_the_verifier_alone_with_idle_options_is_refused(tmp_path, change):
    with pytest.raises(UsageError, match="trains only a verifier"):
        read_recipe(None, more=[SetChoice(labels=tmp_path)], crops=0, **change)


def test_the_command_teaches_the_verifier_alone(tmp_path):
    labels, (x0, y0, x1, y1) = demo_set(tmp_path / "mine"), demo.SIGN_XYXY
    coco(
        labels,
        {"street.jpg": demo.SIZE_WH},
        [box("street.jpg", (x0, y0, x1 - x0, y1 - y0), "plate")],
    )
    run_train(labels, "-o", tmp_path / "run", "--crops", 0)
    old, new = load_model(), load_model(tmp_path / "run")
    assert new.card.sha256[DETECTOR] == old.card.sha256[DETECTOR]
    assert new.card.sha256[VERIFIER] != old.card.sha256[VERIFIER]
    assert (new.name, new.card.data[-1].name) == ("run", "mine")
    sign = cut_crop(Pyramid.of(np.array(demo.draw_demo_picture()), None), np.array(demo.SIGN_XYXY))
    before, after = (
        Verifier(Encoder(), read_head(model))([sign], np.array([Kind.PLATE]))
        for model in (old, new)
    )
    assert after > before + 1
