"""Time by stage and peak memory for 13,312 x 6,656 street panoramas, on one core and on two.

python -m benchmarks.panorama [DEFACE]

The panoramas are simulated: real ones enlarged, with real photos of crowds and cars pasted along
the horizon at their own size. DEFACE is the path of deface's command, to run beside ours.
"""

import cProfile
import json
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from benchmarks.common import COMMAND, DATA, labelled_photos, measured, print_table, read_rgb
from streetveil import Settings
from streetveil.detect.content_filter import ContentFilter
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


def search_shares(paths):
    """The share of the search's time that each of its parts takes."""
    cv2.setNumThreads(0)
    searcher, profile = Detector(load_model(), Settings()).searcher, cProfile.Profile()
    searcher.search(read_rgb(paths[0]), Sphere(SIZE_WH))

    def run_large(*arguments, network=searcher.larger):
        return network(*arguments)

    searcher = replace(searcher, larger=run_large)
    for path in paths[1:3]:
        profile.runcall(searcher.search, read_rgb(path), Sphere(SIZE_WH))
    spent_s = {entry.code: entry.totaltime for entry in profile.getstats()}

    def share(function):
        return spent_s.get(function.__code__, 0) / spent_s[Searcher.search.__code__]

    return {
        "the network's first look": share(Searcher._detect) - share(Searcher._cut_views),
        "second looks": share(rescore_hits),
        "`large`, within those": share(run_large),
        "sampling polar views": share(PolarView.pixels),
        "the content filter": share(ContentFilter.rules_out),
    }


def main(deface=None):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        paths = write_panoramas(root / "in")

        def blur(name, inputs, workers):
            return measured(
                COMMAND,
                "blur",
                *inputs,
                "-o",
                root / name,
                "--workers",
                workers,
                cores=range(workers),
            )

        blur("warm", [DATA / "street"], 1)
        first, every, both = (
            blur("first", paths[:1], 1),
            blur("every", paths, 1),
            blur("both", paths, 2),
        )
        report = json.loads((root / "every.work/report.json").read_text())
        floor_s, further_s = (
            np.mean([decode_s(path) for path in paths[1:]]),
            (every.cpu_s - first.cpu_s) / (len(paths) - 1),
        )
        rows = [
            [
                "File",
                (
                    f"{np.mean([path.stat().st_size for path in paths]) / 1e6:.1f} MB,"
                    f" {(report['faces'] + report['plates']) / len(paths):.0f} regions"
                ),
            ],
            ["Decoding alone, by simplejpeg", f"{floor_s:.2f} CPU s"],
            [
                "Each further panorama",
                f"{further_s:.2f} CPU s, {further_s / floor_s:.1f} times its decoding",
            ],
            *(
                [f"… {stage}", f"{seconds / len(paths):.2f} CPU s"]
                for stage, seconds in report["cpu_s_by_stage"].items()
            ),
            *(
                [f"Of the search: {part}", f"{one:.0%}"]
                for part, one in search_shares(paths).items()
            ),
            ["Views that the content filter skips", f"{report['gate']['skip_rate']:.0%}"],
            ["Peak memory, all processes", f"{every.peak_mb:.0f} MB"],
            [
                f"Two workers against one, on {len(paths)} files",
                f"{every.wall_s / both.wall_s:.2f} times as fast",
            ],
        ]
        if deface:
            # It cannot hold a whole panorama, so it gets a strip along the horizon, once and twice.
            strips = [root / f"strip{at}.jpg" for at in range(2)]
            for strip, path in zip(strips, paths, strict=False):
                Image.fromarray(read_rgb(path)[2880:4128]).save(strip, quality=90)
            once, twice = (measured(deface, *strips[:count], cores=[0]) for count in (1, 2))
            scaled_s = (twice.cpu_s - once.cpu_s) * SIZE_WH[1] / 1248
            rows.append(
                [
                    "deface, for as many pixels",
                    (
                        f"{scaled_s:.0f} CPU s, {scaled_s / further_s:.0f} times ours;"
                        f" {twice.peak_mb:.0f} MB for 16.6 MP"
                    ),
                ]
            )
        print_table(["One core", ""], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
