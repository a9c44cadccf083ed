"""A simulated fleet whose fisheye cameras are mounted at a steep slant.

Each clip sweeps over one real photo of faces, whose labels move with it. The model has seen few
faces that lean so far, so it is weak here.
"""

import json
from datetime import date, timedelta
from itertools import islice

import av
import cv2
import numpy as np

from benchmarks.common import labelled_photos

SIZE_WH, FRAMES, FOCAL_PX, SLANT_RAD = (512, 384), 10, 380, np.radians(70)
MIDDLE = np.divide(SIZE_WH, 2)


def fisheye_from_flat(xy):
    """Points as complex numbers about the optical axis."""
    return FOCAL_PX * np.arctan(abs(xy) / FOCAL_PX) * np.exp(1j * (np.angle(xy) + SLANT_RAD))


def flat_from_fisheye(xy):
    return FOCAL_PX * np.tan(abs(xy) / FOCAL_PX) * np.exp(1j * (np.angle(xy) - SLANT_RAD))


def frame_of(rgb, axis):
    rows, columns = np.indices(SIZE_WH[::-1]) + 0.5
    source = flat_from_fisheye(columns + 1j * rows - complex(*MIDDLE)) + axis - (0.5 + 0.5j)
    maps = (part.astype(np.float32) for part in (source.real, source.imag))
    return cv2.remap(rgb, *maps, cv2.INTER_CUBIC)


def labels_of(xyxy, axis):
    """Each face in view, taken as an ellipse. One that is mostly cut off is to be ignored."""
    turn = np.linspace(0, 2 * np.pi, 32)
    for track, (x0, y0, x1, y1) in enumerate(xyxy):
        outline = x0 + x1 + (x1 - x0) * np.cos(turn) + 1j * (y0 + y1 + (y1 - y0) * np.sin(turn))
        seen = fisheye_from_flat(outline / 2 - axis) + complex(*MIDDLE)
        whole = np.array([[seen.real.min(), seen.imag.min()], [seen.real.max(), seen.imag.max()]])
        low, high = whole.clip(0, SIZE_WH)
        if (high - low).min() > 2:
            cut_off = (high - low).prod() < 0.6 * (whole[1] - whole[0]).prod()
            yield {"bbox": [*low, *(high - low)], "track_id": track, "iscrowd": int(cut_off)}


def write_clip(path, frames):
    with av.open(path, "w") as out:
        video = out.add_stream("libx264", 10, options={"crf": "16", "preset": "veryfast"})
        video.codec_context.width, video.codec_context.height = SIZE_WH
        for rgb in frames:
            out.mux(video.encode(av.VideoFrame.from_ndarray(rgb)))
        out.mux(video.encode())


def write_fleet(folder, truth, runs):
    """Write a clip for each run, over a year and three cities, and all their labels."""
    rng, images, annotations = np.random.default_rng(0), [], []
    photos = ((rgb, xyxy) for _, rgb, xyxy in labelled_photos("faces") if 3 <= len(xyxy) <= 60)
    folder.mkdir(parents=True)
    for run, (rgb, xyxy) in enumerate(islice(photos, runs)):
        aim, sweep = xyxy[rng.integers(len(xyxy)), :2], 90 * np.exp(2j * np.pi * rng.random())
        axes = complex(*aim) + sweep * np.linspace(-1, 1, FRAMES)
        write_clip(folder / f"{run}.mp4", (frame_of(rgb, axis) for axis in axes))
        day = date(2026, 1, 1) + timedelta(days=365 * run // runs)
        attributes = {"run": f"run {run}", "city": "AABBBCCC"[run % 8], "time": str(day)}
        size = dict(zip(("width", "height"), SIZE_WH, strict=True))
        images.append({"id": run, "file_name": f"{run}.mp4", **size, "attributes": attributes})
        annotations += [
            label | {"image_id": run, "category_id": 1, "frame": frame}
            for frame, axis in enumerate(axes)
            for label in labels_of(xyxy, axis)
        ]
    categories = [{"id": 1, "name": "face"}]
    truth.write_text(
        json.dumps({"images": images, "categories": categories, "annotations": annotations})
    )
