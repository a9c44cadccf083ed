"""Frames a second at 1080p, which `benchmarks.speed` runs, and peak memory for long clips.

python -m benchmarks.video

The clips are real ones, scaled and looped by ffmpeg. Speed is the cost of each further
frame, so starting up counts for no tool. Memory is measured at 320 x 180, where anything that
grows with a clip's length shows the most.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common import DATA, RELEASE, measured, print_columns, print_table, time_blur

FPS, COUNTS = 25, (112, 212)


def clip(folder, name, frames, size):
    path = folder / f"{frames}.mp4"
    source = ["-stream_loop", "-1", "-i", DATA / "video" / name, "-frames:v", str(frames)]
    coding = ["-r", str(FPS), "-s", size, "-an", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    subprocess.run(["ffmpeg", "-v", "error", *source, *coding, path], check=True)
    return path


def blur(path, name, *options, **how):
    return time_blur([path], f"{path}-{name}", *options, **how)


def further_ms(short, long, clock="cpu_s", frames=COUNTS[1] - COUNTS[0]):
    return 1000 * (getattr(long, clock) - getattr(short, clock)) / frames


def print_speed(folder, models, deface, release):
    clips = [clip(folder, "highway_dashcam.mp4", count, "1920x1080") for count in COUNTS]
    each = "Each further frame, CPU ms"
    old_ms, columns = further_ms(*(blur(path, "old", release=release) for path in clips)), {}
    for model in models:
        one = [blur(path, model, "--model", model) for path in clips]
        two = [blur(path, f"{model}2", "--model", model, workers=2) for path in clips]
        stages = json.loads(Path(f"{clips[1]}-{model}.work/report.json").read_text())[
            "cpu_s_by_stage"
        ]
        columns[model] = {
            each: f"{further_ms(*one):.0f}",
            "Times as fast as the release": f"{old_ms / further_ms(*one):.2f}",
            **{f"… {stage}, CPU ms": f"{1000 * s / COUNTS[1]:.0f}" for stage, s in stages.items()},
            "Peak MB, the worker": f"{one[1].largest_mb:.0f}",
            "Peak MB": f"{one[1].peak_mb:.0f}",
            "Two workers against one": (
                f"{further_ms(*one, 'wall_s') / further_ms(*two, 'wall_s'):.2f}"
            ),
        }
    columns[RELEASE] = {each: f"{old_ms:.0f}"}
    if deface:
        shorter = (clip(folder, "highway_dashcam.mp4", count, "1920x1080") for count in (2, 10))
        short, long = (measured(deface, path, cores=[0]) for path in shorter)
        columns["deface"] = {
            each: f"{further_ms(short, long, frames=8):.0f}",
            "Peak MB": f"{long.peak_mb:.0f}",
        }
    print_columns("1080p dashcam video", columns)


def print_memory(folder):
    uses = {n: blur(clip(folder, "pedestrians.avi", 60 * FPS * n, "320x180"), "") for n in (1, 10)}
    print_table(["Minutes", "Peak MB"], [[n, f"{one.peak_mb:.0f}"] for n, one in uses.items()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_memory(Path(scratch))
