"""Ship each model in RUN in place of the one of its name, keeping the tuned values in its card.

python recipes/ship.py RUN
"""

import shutil
import sys
from pathlib import Path

from streetveil.detect.model import (
    CARD,
    COMMERCIAL_TERMS,
    FLOAT_DETECTOR,
    SHIPPED,
    SHIPPED_NAMES,
    load_model,
)

TUNED_FIELDS = ("name", "thresholds", "second_look", "gate")
# `open` is published under the licence of the code.
OPEN_TERMS = f"Apache-2.0. {COMMERCIAL_TERMS}"


def ship(new, old):
    # With a float graph for `large` and `fast` too, the wheel would be over 70 MB.
    dropped = {FLOAT_DETECTOR} - set(old.card.sha256)
    files = {name: checksum for name, checksum in new.card.sha256.items() if name not in dropped}
    kept = {field: getattr(old.card, field) for field in TUNED_FIELDS}
    kept |= {"terms": OPEN_TERMS} if new.card.commercial else {}
    if old.card.commercial and not new.card.commercial:
        sys.exit(f"{new.folder}: it was not trained under commercial terms. Use recipes/open.toml.")
    for path in old.folder.iterdir():
        path.unlink()
    for name in files:
        shutil.copy(new.folder / name, old.folder)
    card = new.card.model_copy(update=kept | {"sha256": files})
    (old.folder / CARD).write_bytes(card.to_bytes())


if __name__ == "__main__":
    run = Path(sys.argv[1])
    names = [name for name in SHIPPED_NAMES if (run / name).is_dir()]
    if not names:
        sys.exit(f"{run}: it has no folder named {', '.join(SHIPPED_NAMES)}. Train into one.")
    for pair in [(load_model(run / name), load_model(SHIPPED / name)) for name in names]:
        ship(*pair)
