"""Frames a second at 1080p on one core, and peak memory for one minute of video and for ten.

python -m benchmarks.video speed [DEFACE]
python -m benchmarks.video memory

The clips are real ones, scaled and looped by ffmpeg. Speed is the cost of each further
frame, so starting up counts for neither tool. Memory is measured at 320 x 180, where anything that
grows with a clip's length shows the most.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import COMMAND, DATA, measured, print_table

FPS = 25


def clip(folder, name, frames, size):
    path = folder / f"{frames}.mp4"
    source = ["-stream_loop", "-1", "-i", DATA / "video" / name, "-frames:v", str(frames)]
    coding = ["-r", str(FPS), "-s", size, "-an", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    subprocess.run(["ffmpeg", "-v", "error", *source, *coding, path], check=True)
    return path


def blur(path):
    return measured(COMMAND, "blur", path, "-o", path.with_suffix(""), "--workers", 1)


def speed(folder, deface=None):
    counts, tools = (10, 40), {"Streetveil": blur}
    clips = [clip(folder, "highway_dashcam.mp4", count, "1920x1080") for count in counts]
    if deface:
        tools["deface"] = lambda path: measured(deface, path, cores=[0])
    rows = []
    for name, run in tools.items():
        short, long = map(run, clips)
        rate = (counts[1] - counts[0]) / (long.cpu_s - short.cpu_s)
        rows.append([name, f"{rate:.2f}", f"{long.peak_mb:.0f}"])
    print_table(["1080p", "Frames a CPU second", "Peak MB"], rows)


def memory(folder):
    uses = {n: blur(clip(folder, "pedestrians.avi", 60 * FPS * n, "320x180")) for n in (1, 10)}
    print_table(["Minutes", "Peak MB"], [[n, f"{one.peak_mb:.0f}"] for n, one in uses.items()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "memory": memory}[sys.argv[1]](Path(scratch), *sys.argv[2:])
