"""Panoramas, video and large jobs, side by side on one core. It takes about half an hour.

python -m benchmarks.speed [DEFACE]

DEFACE is the path of deface's command, to run beside ours. Nothing else should be running.
"""

import re
import sys
import tempfile
from pathlib import Path

from benchmarks import panorama, scaling, video

MODELS = ("standard", "fast")


def main(deface=None):
    print(re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1], end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        panorama.print_speed(Path(scratch), MODELS, deface)
        video.print_speed(Path(scratch), MODELS, deface)
        scaling.print_growth(Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
