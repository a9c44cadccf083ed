import numpy as np
import pytest
from support import texture

from streetveil import Candidates, Settings
from streetveil.decide.threshold import Canvas
from streetveil.decide.tracking import FrameCandidates, track_objects
from streetveil.detect.motion import MotionMeter
from streetveil.geometry import boxes

CANVAS = Canvas("clip", (2000, 1000), True)


def path(frame, start=100, speed=6):
    return np.array([0, 200, 40, 250]) + np.array([1, 0, 1, 0]) * ((start + speed * frame) % 2000)


def run(scores, fps=25, cuts=(), shake=None, rides=False, **motion):
    """The regions of each frame, for one face with these scores; 0 is no candidate at all."""
    offsets = np.zeros((len(scores), 2)) if shake is None else shake
    shifts = np.diff(offsets, axis=0, prepend=offsets[:1])
    truth = [
        path(at, **motion) + np.tile(offsets[at], 2) * (not rides) for at in range(len(scores))
    ]
    moments = (
        FrameCandidates(
            at / fps,
            Candidates.from_rows([(*truth[at], score, 0)] * (score > 0)),
            tuple(shifts[at]),
            at in cuts,
        )
        for at, score in enumerate(scores)
    )
    frames = list(track_objects(CANVAS, moments, (0.4, 0.4), Settings()))
    hidden = [
        any(boxes.shared_areas(np.array(r.rect, float), box, 2000) > 0.97 * 2000 for r in regions)
        for regions, box in zip(frames, truth, strict=True)
    ]
    return frames, "".join("#" if one else "." for one in hidden)


SEEN = [0.9] * 5


@pytest.mark.parametrize(
    ("scores", "hidden"),
    [
        ([], ""),
        (SEEN + [0] * 12 + SEEN, "#" * 22),
        (SEEN + [0] * 20 + SEEN, "#######................#######"),
        ([0] * 5 + SEEN + [0] * 5, "...#########..."),
        ([0] * 4 + [0.05] * 10 + SEEN + [0.05] * 30 + [0] * 4, ".." + "#" * 49 + ".."),
        ([0.05] * 10, "." * 10),
        ([0, 0, 0.45, 0, 0], "..#.."),
    ],
    ids=[
        "empty",
        "bridged",
        "too long",
        "reach",
        "weak taken up",
        "weak alone",
        "one doubtful frame",
    ],
)
def test_what_a_track_covers(scores, hidden):
    assert run(scores)[1] == hidden


def test_gaps_are_measured_in_time():
    assert "." not in run(SEEN + [0] * 50 + SEEN, fps=120, speed=1)[1]
    assert "." in run(SEEN + [0] * 8 + SEEN, fps=10)[1]


def test_a_cut_stops_a_track():
    assert run(SEEN + [0] * 8 + SEEN, cuts={5})[1] == "#####......#######"


def test_two_cuts_close_together_are_something_passing():
    assert "." not in run(SEEN + [0] * 8 + SEEN, cuts={8, 9})[1]


def test_a_face_that_rides_with_the_camera_stays_covered():
    sway = 30 * np.sin(0.7 * np.arange(14))[:, None] * (1, 0)
    assert "." not in run(SEEN + [0] * 4 + SEEN, shake=sway, rides=True, speed=0)[1]


def test_a_fast_face_that_is_seen_once_is_found_again():
    assert "." not in run([0.9] + [0] * 4 + SEEN, speed=31)[1]


def test_a_shaking_camera_and_the_seam_are_allowed_for():
    shake = np.random.default_rng(0).uniform(-60, 60, (18, 2))
    assert "." not in run(SEEN + [0] * 8 + SEEN, shake=shake)[1]
    frames, hidden = run(SEEN + [0] * 8 + SEEN, start=1950)
    assert "." not in hidden
    assert len({region.identity for regions in frames for region in regions}) == 1


def test_a_fast_face_keeps_one_identity():
    frames, hidden = run(SEEN + [0] * 4 + SEEN, speed=40)
    assert "." not in hidden
    assert len({region.identity for regions in frames for region in regions}) == 1


def test_frames_come_out_a_bounded_time_after_they_go_in():
    taken = 0

    def moments():
        nonlocal taken
        for taken in range(1500):
            yield FrameCandidates(taken / 25, Candidates.from_rows([(*path(taken), 0.9, 0)]))

    assert (
        max(
            taken - at
            for at, _ in enumerate(track_objects(CANVAS, moments(), (0.4, 0.4), Settings()))
        )
        < 75
    )


def test_the_meter_tells_a_pan_from_a_flash_from_a_cut():
    scene, meter = texture(800, 500), MotionMeter()
    frames = [
        scene[:360, :640],
        scene[6:366, 20:660],
        scene[6:366, 20:660] // 2,
        texture(640, 360, seed=3),
    ]
    motions = [meter.measure(np.ascontiguousarray(frame)) for frame in frames]
    assert motions[1].shift_xy == pytest.approx((-20, -6), abs=1)
    assert [motion.cut for motion in motions] == [False, False, False, True]


def test_a_plate_stays_covered_whole_while_a_pole_crosses_it():
    truth = [np.array([500.0, 200, 700, 250]) + np.array([2, 0, 2, 0]) * at for at in range(15)]
    seen = [box + (max(at - 5, 0) * 12, 0, 0, 0) for at, box in enumerate(truth)]
    moments = (
        FrameCandidates(at / 25, Candidates.from_rows([(*box, 0.9, 1)]))
        for at, box in enumerate(seen)
    )
    frames = track_objects(CANVAS, moments, (0.4, 0.4), Settings())
    for (region,), box in zip(frames, truth, strict=True):
        assert boxes.iou(np.array(region.box), box) > 0.9


@pytest.mark.parametrize(
    ("side_px", "score", "bridged"), [(20, 0.3, True), (200, 0.3, False), (200, 0.6, True)]
)
def test_a_large_track_that_is_never_sure_gets_no_additions(side_px, score, bridged):
    rows = [[(500, 200, 500 + side_px, 200 + side_px, score, 0)] * (at != 8) for at in range(10)]
    moments = (FrameCandidates(at / 25, Candidates.from_rows(one)) for at, one in enumerate(rows))
    frames = track_objects(CANVAS, moments, (0.1, 0.1), Settings())
    assert [len(regions) for regions in frames] == [1] * 8 + [bridged, 1]


def test_a_large_track_that_was_once_sure_gains_from_its_doubtful_detections():
    assert "." not in run([0.9] + [0.45] * 50 + [0.05] * 50)[1]
    assert run([0] * 3 + [0.7] + [0.45] * 25 + [0.05] * 5 + [0] * 3)[1] == "." + "#" * 35 + "."


def test_a_sure_track_covers_what_a_flickering_box_lets_out():
    truth = np.array([500.0, 200, 512, 214])
    seen = [truth + (3.5 * (at == 7), 0, 3.5 * (at == 7), 0) for at in range(10)]
    moments = (
        FrameCandidates(at / 25, Candidates.from_rows([(*box, 0.9, 0)]))
        for at, box in enumerate(seen)
    )
    frames = track_objects(CANVAS, moments, (0.4, 0.4), Settings())
    assert max(region.rect[0] for (region,) in frames) <= truth[0]


@pytest.mark.parametrize(
    ("scores", "side_px", "fps", "hidden"),
    [
        ([0, 0.3, 0, 0, 0], 300, 25, "....."),
        ([0, 0.3, 0.3, 0, 0], 300, 25, "....."),
        ([0, 0.3, 0.3, 0.3, 0], 300, 25, ".###."),
        ([0, 0.6, 0, 0, 0], 300, 25, ".#..."),
        ([0, 0.3, 0, 0, 0], 100, 25, ".#..."),
        ([0, 0.3, 0, 0, 0], 300, 5, ".#..."),
        ([0.3, 0, 0, 0, 0], 300, 25, "#...."),
    ],
    ids=["one frame", "two frames", "lasting", "credible", "small", "few frames", "at the start"],
)
def test_only_a_large_doubtful_flash_is_left_sharp(scores, side_px, fps, hidden):
    frames = (
        FrameCandidates(at / fps, Candidates.from_rows([(0, 0, side_px, side_px, score, 1)]))
        for at, score in enumerate(scores)
    )
    tracked = track_objects(CANVAS, frames, (0.1, 0.1), Settings())
    assert "".join("#" if regions else "." for regions in tracked) == hidden
