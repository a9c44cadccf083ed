"""Time by stage and peak memory for 13,312 x 6,656 street panoramas, on one core and on two.

`benchmarks.speed` runs this.

The panoramas are those of `simulated_panoramas`.
"""

import cProfile
import json
import time

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from benchmarks.common import (
    DATA,
    RELEASE,
    measured,
    print_columns,
    print_table,
    read_rgb,
    time_blur,
)
from benchmarks.simulated_panoramas import (
    SIZE_WH,
    USUAL_OBJECTS,
    list_backgrounds,
    list_crops,
    make_panorama,
)
from streetveil import Settings
from streetveil.detect.detector import Detector
from streetveil.detect.first_look import FirstLook
from streetveil.detect.gate import plan_windows
from streetveil.detect.model import load_model
from streetveil.detect.search import Searcher
from streetveil.detect.second_look import rescore_hits
from streetveil.detect.views import PolarView
from streetveil.geometry.sphere import Sphere

EACH, PEAK = "Each further panorama, CPU s", "Peak MB, the worker"
GPANO = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF'
    b' xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
    b' xmlns:GPano="http://ns.google.com/photos/1.0/panorama/"'
    b' GPano:ProjectionType="equirectangular"/></rdf:RDF></x:xmpmeta>'
)


def write_panoramas(folder):
    rng = np.random.default_rng(0)
    crops = iter(list_crops(rng))
    # Enlarging removes the grain, without which a JPEG is too quick to decode.
    grain = (
        np.random.default_rng(0)
        .normal(0, 2, (SIZE_WH[1] // 8, SIZE_WH[0], 1))
        .repeat(3, 2)
        .astype(np.int8)
    )
    folder.mkdir()
    for path in list_backgrounds():
        rgb, _ = make_panorama(path, crops, USUAL_OBJECTS, rng)
        for strip in np.split(rgb, 8):
            strip[:] = cv2.add(strip, grain, dtype=cv2.CV_8U)
        Image.fromarray(rgb).save(folder / path.name, quality=90, xmp=GPANO)
    return sorted(folder.iterdir())


def decode_s(path):
    data, times = path.read_bytes(), []
    for _ in range(3):
        started = time.process_time()
        simplejpeg.decode_jpeg(data)
        times.append(time.process_time() - started)
    return min(times)


def search_shares(paths, model):
    """The share of the search's time that each of its parts takes."""
    cv2.setNumThreads(0)
    searcher, profile = Detector(load_model(model), Settings()).searcher, cProfile.Profile()
    for path in paths[1:3]:
        profile.runcall(searcher.search, read_rgb(path), Sphere(SIZE_WH))
    spent_s = {entry.code: entry.totaltime for entry in profile.getstats()}
    parts = {
        "the network's first look": FirstLook._detect,
        "second looks": rescore_hits,
        "sampling polar views": PolarView.pixels,
        "planning windows": plan_windows,
    }
    whole_s = spent_s[Searcher.search.__code__]
    return {name: spent_s.get(part.__code__, 0) / whole_s for name, part in parts.items()}


def time_further(out, paths, *options, **how):
    """Run a job with the first file and one with all. Their difference leaves out the start-up."""
    first = paths[: how.get("workers", 1)]
    return [time_blur(part, f"{out}-{len(part)}", *options, **how) for part in (first, paths)]


def further_s(uses, files, clock="cpu_s"):
    return (getattr(uses[1], clock) - getattr(uses[0], clock)) / files


def measure(root, paths, model):
    """By heading, the figures of one model."""
    one, two = (time_further(root / f"{n}", paths, "--model", model, workers=n) for n in (1, 2))
    report = json.loads((root / f"1-{len(paths)}.work/report.json").read_text())
    floor_s, each_s = np.mean([decode_s(path) for path in paths]), further_s(one, len(paths) - 1)
    gain = further_s(one, len(paths) - 1, "wall_s") / further_s(two, len(paths) - 2, "wall_s")
    stages = report["cpu_s_by_stage"].items()
    return {
        EACH: f"{each_s:.2f}",
        PEAK: f"{one[1].largest_mb:.0f}",
        "Peak MB, all processes": f"{one[1].peak_mb:.0f}",
        "Decoding alone, by simplejpeg, CPU s": f"{floor_s:.2f}",
        "A panorama in times its decoding": f"{each_s / floor_s:.1f}",
        **{f"… {stage}, CPU s": f"{seconds / len(paths):.2f}" for stage, seconds in stages},
        **{f"Of the search: {at}": f"{one:.0%}" for at, one in search_shares(paths, model).items()},
        "Two workers against one": f"{gain:.2f}",
    }


def measure_deface(root, paths, deface):
    """It cannot hold a whole panorama, so it gets a strip along the horizon, once and twice."""
    strips = [root / f"strip{at}.jpg" for at in range(2)]
    for strip, path in zip(strips, paths, strict=False):
        Image.fromarray(read_rgb(path)[2880:3504]).save(strip, quality=90)
    once, twice = (measured(deface, *strips[:count], cores=[0]) for count in (1, 2))
    return {EACH: f"{(twice.cpu_s - once.cpu_s) * SIZE_WH[1] / 624:.0f}"}


def print_speed(root, models, deface, release):
    paths = write_panoramas(root / "in")
    columns = {model: measure(root / model, paths, model) for model in models}
    old = time_further(root / "old", paths[:3], release=release)
    columns[RELEASE] = {EACH: f"{further_s(old, 2):.2f}", PEAK: f"{old[1].largest_mb:.0f}"}
    columns |= {"deface": measure_deface(root, paths, deface)} if deface else {}
    megabytes = np.mean([path.stat().st_size for path in paths]) / 1e6
    print_columns(f"A panorama of {megabytes:.1f} MB", columns)


def print_real_speed(root, release):
    """Time real pictures beside the release."""
    groups = {
        "Street and trail panoramas": [
            *(DATA / "panoramas").iterdir(),
            *(DATA / "trails").iterdir(),
        ],
        "Flat photos": sorted((DATA / "plates/images").iterdir())[:40],
    }
    rows = []
    for at, (name, paths) in enumerate(groups.items()):
        uses = (
            time_further(root / f"real{at}", sorted(paths), release=one) for one in (None, release)
        )
        new_s, old_s = (further_s(use, len(paths) - 1) for use in uses)
        rows.append([name, len(paths), f"{new_s:.2f}", f"{old_s:.2f}", f"{old_s / new_s:.2f}"])
    print_table(["Each further file", "Files", "CPU s", f"… with {RELEASE}", "Times as fast"], rows)
