"""A recipe that asks for commercial terms takes nothing that is not known to allow them."""

import json
import shutil

import pytest
import torch
from support import put
from train.sets import demo_background, demo_set

from streetveil import InputError, UsageError
from streetveil.detect.model import DETECTOR, SHIPPED, load_model
from streetveil.train.corpus import TrainingSet
from streetveil.train.loop import Trainer
from streetveil.train.mined_boxes import read_boxes
from streetveil.train.mining import Miner
from streetveil.train.recipe import Recipe, SetChoice
from streetveil.train.start import new_network
from streetveil.train.terms import check_commercial, choose_checker
from streetveil.train.training import train

FREE = {"commercial": True, "licence": "CC BY 4.0"}


def with_info(labels, info):
    labels.write_text(json.dumps(json.loads(labels.read_text()) | {"info": info}))
    return SetChoice(labels=labels)


def commercial(choice, **settings):
    return Recipe(**{"sets": [choice], "commercial": True, "start": "scratch"} | settings)


@pytest.mark.parametrize(
    ("info", "settings", "message"),
    [
        ({"commercial": False}, {}, "does not say that it allows"),
        ({"commercial": "no"}, {}, "does not say that it allows"),
        ({}, {}, "does not say that it allows"),
        (FREE | {"licence": "CC BY-NC 4.0"}, {}, "licence forbids"),
        (FREE, {"start": "shipped"}, "standard: .*--from scratch"),
        (FREE, {"start": "fast"}, "fast: .*--from scratch"),
        (FREE, {"teacher": "large"}, "large: .*--teacher"),
    ],
)
def test_a_set_a_start_or_a_teacher_under_other_terms_is_refused(tmp_path, info, settings, message):
    recipe = commercial(with_info(demo_set(tmp_path), info), **settings)
    with pytest.raises(UsageError, match=message):
        train(recipe, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_model_is_known_by_its_card_and_not_by_its_name(tmp_path):
    folder = shutil.copytree(SHIPPED / "fast", tmp_path / "open")
    recipe = commercial(with_info(demo_set(tmp_path), FREE))
    sets = [TrainingSet(recipe.sets[0])]
    with pytest.raises(UsageError, match="not trained under them"):
        check_commercial(recipe, sets, load_model(folder), None)
    card = load_model(folder).card.model_copy(update={"commercial": True})
    put(folder / "card.json", card.to_bytes())
    check_commercial(recipe, sets, load_model(folder), load_model(folder))


def test_a_checkpoint_of_a_run_under_other_terms_is_refused(tmp_path):
    recipe = commercial(with_info(demo_set(tmp_path), FREE), network="fast")
    plain = recipe.model_copy(update={"commercial": False})
    Trainer(plain, new_network(plain)).save(tmp_path / "checkpoint.pt")
    with pytest.raises(UsageError, match="began without them"):
        train(recipe, tmp_path, cores=torch.get_num_threads())


@pytest.mark.parametrize(
    ("info", "start", "teacher", "checker"),
    [
        ({}, None, None, None),
        ({}, "open", None, None),
        ({}, None, "open", "streetveil-open"),
        ({}, "standard", None, "streetveil-large"),
        ({}, "open", "fast", "streetveil-large"),
        ({"licence": "CC BY-NC 4.0"}, "open", None, "streetveil-large"),
    ],
)
def test_large_checks_mined_boxes_only_in_a_run_that_has_its_terms(
    tmp_path, info, start, teacher, checker
):
    sets = [TrainingSet(with_info(demo_set(tmp_path), info))]
    chosen = choose_checker(sets, start and load_model(start), teacher and load_model(teacher))
    assert (chosen and chosen.name) == checker


def test_mining_takes_no_box_of_another_run(tmp_path):
    recipe = commercial(with_info(demo_background(tmp_path / "walls"), FREE))
    plain = recipe.model_copy(update={"commercial": False})
    graph = load_model("fast").graphs[DETECTOR]

    def mine(recipe, folder):
        miner = Miner(recipe, [TrainingSet(recipe.sets[0])], None, folder, 1, lambda _: None)
        miner.mine(1, lambda: graph)

    mine(plain, tmp_path / "plain")
    with pytest.raises(InputError, match=r"line 2.*from a run without them"):
        mine(recipe, tmp_path / "plain")
    mine(recipe, tmp_path / "own")
    assert read_boxes(tmp_path / "own/round-1/1-walls.csv", is_commercial=True)
