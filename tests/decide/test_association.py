import math

import numpy as np
import pytest
from decide.street import STEP_M, STEP_S, SURVEY, range_from, seen_from, view

from streetveil import Settings, read_settings
from streetveil.decide.association import associate
from streetveil.decide.fallback import reproject
from streetveil.geometry import boxes
from streetveil.geometry.poses import PoseError

FACE = (6.0, 14.0, -0.8)


def row(at, point, score, kind=0, **size):
    return (*seen_from(STEP_M * at, point, **size), score, kind)


def reasons(*views, settings=None):
    return [
        [region.reason for region in one.regions]
        for one in associate(views, settings or Settings())
    ]


@pytest.mark.parametrize(("range_m", "bearing_deg"), [(12, 68.26), (11, 74.49), (14, 59.49)])
def test_the_worked_reprojection(range_m, bearing_deg):
    xyxy = seen_from(0, (12 * math.sin(math.radians(30)), 12 * math.cos(math.radians(30)), 0))
    (landed,) = reproject(view(0, []), xyxy, np.array([range_m]), view(1, []), np.zeros(3))
    assert (boxes.centres(landed)[0] / 13312 - 0.5) * 360 == pytest.approx(bearing_deg, abs=0.005)
    if range_m == 12:
        assert landed[2] - landed[0] == pytest.approx(52.5, abs=0.05)


@pytest.mark.parametrize("with_depth", [True, False])
@pytest.mark.parametrize("seed_at", [0, 1])
@pytest.mark.parametrize("heading_deg", [0, 90, 180, 270])
def test_a_walker_is_promoted_in_both_directions_and_a_box_elsewhere_is_not(
    with_depth, seed_at, heading_deg
):
    step = (
        1.4
        * STEP_S
        * np.array([math.sin(math.radians(heading_deg)), math.cos(math.radians(heading_deg)), 0])
    )
    views = []
    for at in range(2):
        point = FACE + step * at
        rows = (
            [row(at, point, 0.9)]
            if at == seed_at
            else [row(at, point, 0.06), row(at, (-6, 14, -0.8), 0.06), row(at, (6, 14, 2), 0.06)]
        )
        views.append(view(at, rows, range_from(at, point) if with_depth else None))
    decisions = list(associate(views, Settings()))
    (seed,), (promoted,) = decisions[seed_at].regions, decisions[1 - seed_at].regions
    assert (promoted.reason, promoted.identity) == ("promoted", seed.identity)
    assert promoted.box == pytest.approx(views[1 - seed_at].found.xyxy[0], abs=0.01)


def test_a_decoy_in_a_wide_gate_is_left_where_the_match_is_clear():
    phone, true = PoseError(1.5, 0.1, 1, 1), row(1, FACE, 0.06)
    decoy = np.add(true, (1100, 0, 1100, 0, 0, 0)).tolist()
    seed = view(0, [row(0, FACE, 0.9)], error=phone)
    assert reasons(seed, view(1, [decoy], error=phone))[1] == ["promoted"]
    (region,) = list(associate([seed, view(1, [decoy, true], error=phone)], Settings()))[1].regions
    assert region.box == pytest.approx(true[:4], abs=0.01)


def test_promoted_and_merely_detected_boxes_never_seed():
    settings = read_settings(association={"window_frames": 1})
    assert reasons(
        *(view(at, [row(at, FACE, score)]) for at, score in enumerate([0.9, 0.06, 0.06])),
        settings=settings,
    ) == [["detected"], ["promoted"], []]
    assert reasons(view(0, [row(0, FACE, 0.45)]), view(1, [row(1, FACE, 0.06)])) == [
        ["detected"],
        [],
    ]


def test_depth_through_glass_vetoes_nothing():
    assert reasons(
        view(0, [row(0, FACE, 0.9)], depth_m=4), view(1, [row(1, FACE, 0.06)], depth_m=3)
    )[1] == ["promoted"]


def test_a_plate_on_a_moving_vehicle_has_its_own_allowance():
    def second_view(kind, size_m):
        ahead = [
            row(at, (3, 14 + 8 * at, -1.5), score, kind, size_m=size_m)
            for at, score in enumerate([0.9, 0.06])
        ]
        return reasons(view(0, ahead[:1]), view(1, ahead[1:]))[1]

    assert second_view(1, (0.52, 0.11)) == ["promoted"]
    assert second_view(0, (0.16, 0.2)) == []


def test_metres_of_gps_error_are_borne():
    phone, off = PoseError(2, 0.1, 5, 2), np.add(FACE, (2.5, -3, 0))
    assert reasons(
        view(0, [row(0, FACE, 0.9)], error=phone), view(1, [row(1, off, 0.06)], error=phone)
    )[1] == ["promoted"]


def test_an_empty_gate_falls_back_on_the_reprojection():
    first, second = associate(
        [view(0, [row(0, FACE, 0.9)], range_from(0, FACE)), view(1, [], range_from(1, FACE))],
        Settings(),
    )
    (region,), wanted = second.regions, seen_from(STEP_M, FACE)
    assert (region.reason, region.identity) == ("reprojected", first.regions[0].identity)
    assert boxes.shared_areas(np.array(region.rect, float), wanted) == pytest.approx(
        boxes.areas(wanted)
    )
    assert (second.searches, second.empty_searches) == (1, 1)


@pytest.mark.parametrize("error", [SURVEY, PoseError(0.2, 0.05, 0.7, 0.4)])
def test_two_views_that_agree_give_the_range_for_a_third(error):
    point = (7.0, 19.0, -0.8)
    views = [
        view(0, [row(0, point, 0.9, size_m=(0.13, 0.16))], error=error),
        view(1, [], error=error),
        view(2, [row(2, point, 0.9, size_m=(0.13, 0.16))], error=error),
    ]
    (region,) = list(associate(views, Settings()))[1].regions
    wanted = seen_from(STEP_M, point, size_m=(0.13, 0.16))
    assert boxes.shared_areas(np.array(region.rect, float), wanted) == pytest.approx(
        boxes.areas(wanted)
    )


def test_there_is_no_fallback_behind_a_nearer_surface_or_below_the_size_floor():
    assert (
        reasons(view(0, [row(0, FACE, 0.9)], range_from(0, FACE)), view(1, [], depth_m=3))[1] == []
    )
    small = [
        view(0, [], width_px=4000),
        view(1, [row(1, FACE, 0.9, width_px=4000)], range_from(1, FACE), width_px=4000),
    ]
    assert reasons(*small)[0] == []


def test_a_place_too_uncertain_to_redact_is_flagged():
    phone = PoseError(2, 0.1, 5, 2)
    second = list(
        associate([view(0, [row(0, FACE, 0.9)], error=phone), view(1, [], error=phone)], Settings())
    )[1]
    assert (second.regions, len(second.flags)) == ([], 1)


def test_decisions_come_out_a_bounded_window_after_their_views():
    taken = 0

    def views():
        nonlocal taken
        for taken in range(40):
            yield view(taken, [])

    assert [taken - at for at, _ in enumerate(associate(views(), Settings()))][:30] == [6] * 30
