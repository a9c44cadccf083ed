"""Choosing a gate's threshold, with a stand-in network whose scores are written in the pixels."""

import numpy as np

from streetveil import Candidates, Kind
from streetveil.detect.odds import expit
from streetveil.train.gate import choose_gate
from streetveil.train.targets import POSITIVE, Mark

FACE = Mark((8, 8, 32, 32), Kind.FACE, POSITIVE)


def network(views, _):
    """Red says whether the full size finds the face, and green how far below 0 the half size is."""
    red, green, _ = views[0][0, 0].tolist()
    if len(views[0]) == 64:
        return [Candidates.from_rows([(*FACE.xyxy, 0.9, 0)] * red)]
    return [Candidates.from_rows([(4, 4, 10, 10, expit(-green / 10), 0)])]


def choose(weak_logits, missed=0, mark=FACE):
    colours = [(1, round(-10 * logit), 0) for logit in weak_logits] + [(0, 0, 0)] * missed
    pictures = [(np.full((64, 64, 3), colour, np.uint8), [mark]) for colour in colours]
    gate = choose_gate(network, pictures, (0.1, 0.1), 2)
    return gate and gate.threshold


def test_the_gate_passes_all_but_one_in_two_hundred_of_the_objects_that_are_found():
    chosen = [choose([-9.7, -9.3] + [-3] * count, missed=50) for count in (100, 200, 400)]
    assert chosen == [-9.7, -9.3, -8.5]


def test_there_is_no_gate_if_it_is_untested_or_would_pass_everything():
    assert choose([-3] * 50) is None
    assert choose([-3] * 200, mark=Mark((8, 8, 26, 32), Kind.FACE, POSITIVE)) is None
    assert choose([-10.5] + [-3] * 100) is None
