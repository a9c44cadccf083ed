"""Time by stage and peak memory for 13,312 x 6,656 street panoramas, on one core and on two.

`benchmarks.speed` runs this.

The panoramas are simulated: real ones enlarged, with real photos of crowds and cars pasted along
the horizon at their own size.
"""

import cProfile
import json
import time
from itertools import cycle

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from benchmarks.common import DATA, labelled_photos, measured, print_columns, read_rgb, time_blur
from streetveil import Settings
from streetveil.detect.detector import Detector
from streetveil.detect.model import load_model
from streetveil.detect.search import Searcher
from streetveil.detect.second_look import rescore_hits
from streetveil.detect.views import PolarView
from streetveil.geometry.sphere import Sphere

SIZE_WH, COUNT, PASTED = (13312, 6656), 6, 8
GPANO = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF'
    b' xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
    b' xmlns:GPano="http://ns.google.com/photos/1.0/panorama/"'
    b' GPano:ProjectionType="equirectangular"/></rdf:RDF></x:xmpmeta>'
)


def write_panoramas(folder):
    crowds = (rgb for _, rgb, xyxy in labelled_photos("faces") if 10 <= len(xyxy) <= 60)
    cars = (rgb for _, rgb, _ in labelled_photos("plates") if max(rgb.shape) <= 1024)
    # Enlarging removes the grain, without which a JPEG is too quick to decode.
    grain = (
        np.random.default_rng(0)
        .normal(0, 2, (SIZE_WH[1] // 8, SIZE_WH[0], 1))
        .repeat(3, 2)
        .astype(np.int8)
    )
    folder.mkdir()
    for path in sorted((DATA / "panoramas").glob("amsterdam*"))[:COUNT]:
        rgb = cv2.resize(read_rgb(path), SIZE_WH, interpolation=cv2.INTER_CUBIC)
        for strip in np.split(rgb, 8):
            strip[:] = cv2.add(strip, grain, dtype=cv2.CV_8U)
        for left, source in zip(
            range(300, SIZE_WH[0], SIZE_WH[0] // PASTED), cycle((crowds, cars))
        ):
            photo = next(source)[:1024]
            rgb[3000 : 3000 + len(photo), left : left + photo.shape[1]] = photo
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

    def share(function):
        return spent_s.get(function.__code__, 0) / spent_s[Searcher.search.__code__]

    return {
        "the network's first look": share(Searcher._detect) - share(Searcher._cut_views),
        "second looks": share(rescore_hits),
        "sampling polar views": share(PolarView.pixels),
    }


def measure(root, paths, model):
    """By heading, the figures of one model. Two panoramas are left out, with the start-up."""
    (first, every), (first_two, every_two) = (
        [
            time_blur(part, root / f"{workers}-{len(part)}", "--model", model, workers=workers)
            for part in (paths[:2], paths)
        ]
        for workers in (1, 2)
    )
    report = json.loads((root / f"1-{len(paths)}.work/report.json").read_text())
    floor_s = np.mean([decode_s(path) for path in paths[2:]])
    further_s = (every.cpu_s - first.cpu_s) / len(paths[2:])
    gain = (every.wall_s - first.wall_s) / (every_two.wall_s - first_two.wall_s)
    stages = report["cpu_s_by_stage"].items()
    return {
        "Regions": f"{(report['faces'] + report['plates']) / len(paths):.0f}",
        "Decoding alone, by simplejpeg, CPU s": f"{floor_s:.2f}",
        "Each further panorama, CPU s": f"{further_s:.2f}",
        "… in times its decoding": f"{further_s / floor_s:.1f}",
        **{f"… {stage}, CPU s": f"{seconds / len(paths):.2f}" for stage, seconds in stages},
        **{f"Of the search: {at}": f"{one:.0%}" for at, one in search_shares(paths, model).items()},
        "Peak MB, the worker": f"{every.largest_mb:.0f}",
        "Peak MB, all processes": f"{every.peak_mb:.0f}",
        "Two workers against one": f"{gain:.2f}",
    }


def measure_deface(root, paths, deface):
    """It cannot hold a whole panorama, so it gets a strip along the horizon, once and twice."""
    strips = [root / f"strip{at}.jpg" for at in range(2)]
    for strip, path in zip(strips, paths, strict=False):
        Image.fromarray(read_rgb(path)[2880:3504]).save(strip, quality=90)
    once, twice = (measured(deface, *strips[:count], cores=[0]) for count in (1, 2))
    return {"Each further panorama, CPU s": f"{(twice.cpu_s - once.cpu_s) * SIZE_WH[1] / 624:.0f}"}


def print_speed(root, models, deface):
    paths = write_panoramas(root / "in")
    columns = {model: measure(root / model, paths, model) for model in models}
    columns |= {"deface": measure_deface(root, paths, deface)} if deface else {}
    megabytes = np.mean([path.stat().st_size for path in paths]) / 1e6
    print_columns(f"A panorama of {megabytes:.1f} MB", columns)
