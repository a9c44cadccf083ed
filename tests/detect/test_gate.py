"""Searching at full size only in windows, with a stand-in network that needs 8 px to see red."""

import math

import numpy as np
import pytest
from detect.red_finder import red_finder
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streetveil.candidates import Candidates
from streetveil.detect import gate, views
from streetveil.detect.collage import Window, lay_out
from streetveil.detect.gate import Gate, cover_cells
from streetveil.detect.grid import BOX_UNIT
from streetveil.detect.looks import ViewCounts
from streetveil.detect.networks import GridDetector
from streetveil.detect.odds import expit
from streetveil.detect.scope import SearchScope
from streetveil.detect.search import Searcher
from streetveil.geometry import boxes
from streetveil.geometry.poses import Pose
from streetveil.geometry.sphere import Sphere
from streetveil.kinds import Kind
from streetveil.media.tags.gpano import find_geometry
from streetveil.media.tags.xmp import read_xmp

GPANO = (
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
    ' xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" TAGS/></rdf:RDF>'
)
WEAK_LOGIT = -5
SIZE_WH = (2048, 1024)
SPHERE = Sphere(SIZE_WH)
BETWEEN_FULL_SEARCHES = SearchScope(True, expected=())
POINTING, BLIND = Gate(2, float(expit(WEAK_LOGIT - 1))), Gate(2, float(expit(WEAK_LOGIT + 1)))


def short_sighted(batch):
    grids = red_finder(batch)
    found = grids[2]
    is_tiny = np.exp(found[..., 4:].max(-1)) * 16 * BOX_UNIT < 7.5
    found[..., 0][(found[..., 0] > 0) & is_tiny] = WEAK_LOGIT
    return grids


def search(rgb, setting, sphere=None, scope=None, view_counts=None):
    network = GridDetector(short_sighted)
    searcher = Searcher(network, 0.02, (0.4, 0.4), gate=setting, frame_gate=setting)
    return searcher.search(rgb, sphere, view_counts, scope or SearchScope())


def picture(*squares, level=90, red=255):
    rgb = np.full((*SIZE_WH[::-1], 3), level, np.uint8)
    for x, y, side in squares:
        rgb[y : y + side, np.arange(x, x + side) % SIZE_WH[0], 0] = red
    return rgb


@pytest.fixture(autouse=True)
def gate_smaller_pictures(monkeypatch):
    monkeypatch.setattr(gate, "_MIN_PANORAMA_PIXELS", 1_500_000)


@pytest.fixture
def no_audits(monkeypatch):
    monkeypatch.setattr(gate, "AUDIT_SHARE", 0)


@pytest.mark.parametrize(
    ("sphere", "scope", "largest_px"), [(None, BETWEEN_FULL_SEARCHES, 300), (SPHERE, None, 120)]
)
def test_objects_of_every_size_are_found_once_and_views_are_skipped(sphere, scope, largest_px):
    squares = [
        (4, 380, 10),
        (500, 620, 12),
        (700, 410, 40),
        (900, 430, 70),
        (1200, 450, largest_px),
    ]
    counts = ViewCounts()
    found = search(picture(*squares), POINTING, sphere, scope, counts)
    wanted = [[x, y, x + side, y + side] for x, y, side in squares]
    assert sorted(found.xyxy.tolist()) == [pytest.approx(box, abs=9) for box in wanted]
    assert counts.skipped > 0.25 * counts.views


@pytest.mark.parametrize(("x", "y"), [(2042, 300), (300, 150), (1700, 850), (1020, 250)])
def test_a_tiny_object_is_found_on_the_seam_and_near_the_poles(x, y):
    found = search(picture((x, y, 12)), POINTING, SPHERE)
    box = np.array([x, y, x + 12, y + 12])
    assert boxes.shared_areas(found.xyxy, box, SIZE_WH[0]).max() > 0.9 * 12 * 12
    assert boxes.areas(found.xyxy).max() < 9 * 12 * 12


@pytest.mark.usefixtures("no_audits")
def test_the_band_is_searched_whatever_the_gate_says_and_follows_the_cameras_tilt():
    level, above = (1536, 520, 10), (1536, 410, 10)
    tilted = SearchScope(up=(-math.sin(0.35), -math.cos(0.35), 0))
    assert search(picture(level, above), BLIND, SPHERE).xyxy[:, 1].round().tolist() == [520]
    assert search(picture(level, above), BLIND, SPHERE, tilted).xyxy[:, 1].round().tolist() == [410]


@pytest.mark.usefixtures("no_audits")
@pytest.mark.parametrize(("roll_deg", "clear", "tiny"), [(18, 8, 1), (-25, 8, 1), (18, 2, 0)])
def test_clear_objects_show_a_tilt_that_has_no_tag(roll_deg, clear, tiny):
    def place(bearing_rad, dip_rad, side):
        x, z, roll_rad = math.sin(bearing_rad), math.cos(bearing_rad), math.radians(roll_deg)
        sin, cos = math.sin(roll_rad), math.cos(roll_rad)
        ray = np.array([x * cos - dip_rad * sin, x * sin + dip_rad * cos, z])
        return *(SPHERE.pixels_from_rays(ray) - side / 2).astype(int).tolist(), side

    squares = [place(0.4 + 0.75 * at, 0.02 + at % 2 * 0.17, 20) for at in range(clear)]
    found = search(picture(*squares, place(1.55, 0.1, 10)), BLIND, SPHERE)
    assert len(found) == clear + tiny


@pytest.mark.usefixtures("no_audits")
def test_flat_photos_and_small_or_doubtful_panoramas_are_searched_whole():
    rgb = picture((100, 400, 10))
    assert not len(search(rgb, BLIND, SPHERE))
    assert len(search(rgb, BLIND)) == 1
    assert len(search(rgb, BLIND, Sphere(SIZE_WH, certain=False))) == 1
    assert len(search(rgb[:700, :1400], BLIND, Sphere((1400, 700)))) == 1


def test_an_audit_hides_what_the_gate_missed_and_counts_it(monkeypatch):
    monkeypatch.setattr(gate, "AUDIT_SHARE", 0.25)
    squares = [(x, y, 10) for x in range(120, 2048, 256) for y in range(120, 1024, 256)]
    counts = ViewCounts()
    found = search(picture(*squares), BLIND, None, BETWEEN_FULL_SEARCHES, counts)
    assert 0 < len(found) == counts.gate_misses < len(squares) / 2


def test_a_window_in_the_dark_is_brightened():
    assert len(search(picture((500, 400, 10), level=0, red=45), POINTING, SPHERE)) == 1


@pytest.mark.usefixtures("no_audits")
def test_between_full_searches_an_expected_object_is_looked_for():
    scope = SearchScope(True, expected=((490, 490, 520, 520),))
    found = search(picture((500, 500, 10), (900, 500, 10), (1300, 500, 20)), BLIND, scope=scope)
    assert sorted(found.xyxy[:, 0].round()) == [500, 1300]


@pytest.mark.usefixtures("no_audits")
def test_between_full_searches_a_faint_sign_is_looked_at_even_without_a_gate(monkeypatch):
    monkeypatch.setitem(globals(), "WEAK_LOGIT", -6.8)
    assert len(search(picture((900, 500, 10)), None, scope=BETWEEN_FULL_SEARCHES)) == 1


@given(arrays(np.bool_, st.tuples(st.integers(1, 30), st.integers(1, 30))))
def test_rectangles_cover_every_marked_cell_once(cells):
    counts = np.zeros(cells.shape, int)
    for x0, y0, x1, y1 in cover_cells(cells):
        counts[y0:y1, x0:x1] += 1
    assert counts.max() <= 1
    assert counts[cells].all()


def test_a_large_area_is_covered_by_windows_that_fit_the_cache():
    assert max(boxes.areas(np.array(cover_cells(np.ones((200, 800), bool))))) * 16**2 < 1.3e6


@given(
    st.lists(
        st.tuples(*[st.integers(0, 500)] * 2, *[st.integers(20, 300)] * 2), min_size=1, max_size=9
    )
)
def test_collages_hold_each_window_and_give_it_only_the_boxes_in_its_core(xywh):
    rgb = np.random.default_rng(0).integers(0, 255, (800, 800, 3), np.uint8)
    windows = [Window(views.Tile(*one, (800, 800), False), (8, 8, 16, 16)) for one in xywh]
    seen = []
    for collage in lay_out(windows):
        pixels, inside = collage.pixels(rgb), np.tile(collage.corners_xy, 2) + (5.0, 5, 15, 15)
        assert not list(collage.split(inside - 4))
        for window, (row,), xyxy in collage.split(inside):
            (x, y), (left, top) = inside[row, :2].astype(int), (window.view.left, window.view.top)
            assert xyxy.tolist() == [[5, 5, 15, 15]]
            assert np.array_equal(pixels[y:, x:][:10, :10], rgb[top + 5 :, left + 5 :][:10, :10])
            seen.append(window)
    assert sorted(seen, key=repr) == sorted(windows, key=repr)


@given(st.integers(-89, 89), st.integers(-180, 180))
def test_the_zenith_of_a_panoramas_tags_is_that_of_its_pose(pitch_deg, roll_deg):
    tags = f'GPano:PosePitchDegrees="{pitch_deg}" GPano:PoseRollDegrees="{roll_deg}"'
    up = find_geometry(SIZE_WH, read_xmp(GPANO.replace("TAGS", tags).encode(), []), "auto").up
    assert Pose((0, 0, 0), 70, pitch_deg, roll_deg).directions(np.array(up)) == pytest.approx(
        [0, 0, 1], abs=1e-9
    )


@pytest.mark.parametrize(
    ("side_px", "score", "pointers"),
    [
        (20, 0.001, [[110, 110, 110, 110]]),
        (20, 0.9, [[100, 100, 120, 120]]),
        (50, 0.001, []),
        (50, 0.02, [[100, 100, 150, 150]]),
        (50, 0.9, []),
        (90, 0.02, []),
    ],
)
def test_a_box_of_middling_size_asks_for_a_window_only_if_it_is_doubtful(side_px, score, pointers):
    cells = Candidates.from_rows([(100, 100, 100 + side_px, 100 + side_px, score, Kind.FACE)])
    assert Gate(2, 0.0005).find_pointers(cells).tolist() == pointers
