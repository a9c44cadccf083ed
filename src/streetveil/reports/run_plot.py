"""Capture runs from above, with the objects that association linked across their pictures."""

import io
import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from streetveil.errors import UsageError
from streetveil.reports.document import Report, Section
from streetveil.reports.plots import COLOURS, open_axes
from streetveil.reports.predictions import published_records
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import Placement

MAX_SEQUENCES = 20
_TONES = {"detected": "", "promoted": "good", "reprojected": "unsure"}
# Matplotlib does not draw a line through this point.
_LINE_BREAK = (math.nan, math.nan)
_Point = tuple[float, float]


@dataclass
class _Sequence:
    cameras: list[Placement] = field(default_factory=list)
    # By identity: the positions estimated from confident detections.
    positions: dict[str, list[_Point]] = field(default_factory=lambda: defaultdict(list))
    # By identity: the camera of each picture that hides the object, and the reason.
    views: dict[str, list[tuple[Placement, str]]] = field(default_factory=lambda: defaultdict(list))

    def linked_objects(self) -> list[str]:
        return [identity for identity in self.positions if len(self.views[identity]) > 1]


def plot_runs(work: WorkFolder, run: str | None) -> Report:
    """Plot each of the first `MAX_SEQUENCES` sequences with poses, of all runs or of one."""
    sequences: dict[str, _Sequence] = defaultdict(_Sequence)
    for record in published_records(work):
        camera = record.placement
        if not camera or run not in (None, record.run):
            continue
        if camera.sequence in sequences or len(sequences) < MAX_SEQUENCES:
            sequence = sequences[camera.sequence]
            sequence.cameras.append(camera)
            for identity, position in record.object_places_m.items():
                sequence.positions[identity].append(position)
            for region in record.regions:
                sequence.views[region.identity].append((camera, region.reason))
    if not sequences:
        raise UsageError(
            f"{work}: no picture{f' of {run}' if run else ''} has a pose. Run `blur` with --poses."
        )
    counts = {name: len(sequence.linked_objects()) for name, sequence in sequences.items()}
    sections = [
        Section(
            name,
            [f"{len(sequence.cameras):,} pictures, {counts[name]:,} linked objects."],
            plots=[(f"{name} from above", partial(_plot_sequence, sequence))],
        )
        for name, sequence in sequences.items()
    ]
    count = sum(counts.values())
    linked = f"{count:,} object{'s' * (count != 1)} linked across views."
    verdict = f"{linked} Without depth, their places are rough."
    return Report("Streetveil: runs from above", verdict, "", {"Work folder": str(work)}, sections)


def _plot_sequence(sequence: _Sequence) -> bytes:
    cameras, out = sorted(sequence.cameras, key=lambda camera: camera.time_s), io.BytesIO()
    origin = np.array([cameras[0].east_m, cameras[0].north_m])
    route = np.array([(camera.east_m, camera.north_m) for camera in cameras]) - origin
    positions = {
        identity: np.median(sequence.positions[identity], axis=0) - origin
        for identity in sequence.linked_objects()
    }
    with open_axes(out, 8, 6) as axes:
        for reason, tone in _TONES.items():
            ends = [
                point
                for identity, position in positions.items()
                for camera, why in sequence.views[identity]
                if why == reason
                for point in ((camera.east_m, camera.north_m) - origin, position, _LINE_BREAK)
            ]
            xs, ys = np.reshape(ends, (-1, 2)).T
            axes.plot(xs, ys, color=COLOURS[tone], linewidth=1.2 if tone else 0.4, label=reason)
        headings = np.radians([camera.heading_deg for camera in cameras])
        axes.plot(*route.T, ".-", color="#1d2430", label="camera")
        axes.quiver(*route.T, np.sin(headings), np.cos(headings), width=0.002, scale=40)
        objects = np.reshape(list(positions.values()), (-1, 2)).T
        axes.plot(*objects, "o", color=COLOURS["bad"], markersize=4, label="object")
        axes.set(xlabel="metres east", ylabel="metres north", aspect="equal", adjustable="datalim")
        axes.legend()
    return out.getvalue()
