"""Time and memory for 10,000 and 100,000 small files, on one core, and for running them again.

The files are 64 x 48 px, so that the bookkeeping is what is measured.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.common import COMMAND, measured, print_table


def main(*counts):
    rng, rows = np.random.default_rng(0), []
    for count in map(int, counts or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch) / "in"
            for at in range(count):
                (folder := source / f"run{at // 1000}").mkdir(parents=True, exist_ok=True)
                pixels = rng.integers(100, 140, (48, 64, 3), np.uint8)
                (folder / f"{at}.jpg").write_bytes(simplejpeg.encode_jpeg(pixels))
            command = (COMMAND, "blur", source, "-o", Path(scratch) / "out", "--workers", 1)
            first, again = measured(*command), measured(*command)
        per_file = [f"{1000 * one.cpu_s / count:.1f}" for one in (first, again)]
        rows.append([f"{count:,}", *per_file, f"{max(first.peak_mb, again.peak_mb):.0f}"])
    print_table(["Files", "CPU ms a file", "… run again", "Peak MB"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
