"""Panoramas, video and large jobs, side by side on one core. It takes about 25 minutes.

python -m benchmarks.speed [DEFACE]

DEFACE is the path of deface's command, to run beside ours. Nothing else should be running. Each
job is run twice, or as often as STREETVEIL_RUNS says.
"""

import re
import sys
import tempfile
from pathlib import Path

from benchmarks import panorama, scaling, video
from benchmarks.common import check_out_release

MODELS = ("standard",)


def main(deface=None):
    print(re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1], end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        release = check_out_release(Path(scratch))
        panorama.print_speed(Path(scratch), MODELS, deface, release)
        panorama.print_real_speed(Path(scratch), release)
        video.print_speed(Path(scratch), MODELS, deface, release)
        scaling.print_growth(Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
