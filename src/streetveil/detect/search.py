"""Searching a whole picture: every view of every pass, merged into one set of candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates, joined
from streetveil.detect import tone
from streetveil.detect.cells import Network, cells_of
from streetveil.detect.crowds import heartened
from streetveil.detect.gate import Gate, is_audited
from streetveil.detect.merge import merged, voted
from streetveil.detect.second_look import reconsidered
from streetveil.detect.views import OVERLAP_PX, SHRINK, View, pass_count, plan_views, shrunken
from streetveil.geometry import boxes
from streetveil.geometry.sphere import Sphere, wrap_width

# Anything shorter in a shrunken pass was seen whole, and in more detail, in the pass before. Kept,
# it would only add large false boxes, such as the sun for a face.
_MIN_SHRUNKEN_PX = 0.9 * OVERLAP_PX / SHRINK
# Training shows large objects far more often than streets do, so their scores run high. Each
# doubling in size beyond this costs one logit, up to a limit.
_DISCOUNTED_FROM_PX, _MAX_DISCOUNT = 64, 3.0


@dataclass
class Effort:
    """Counts of views: in all, ruled out by the gate, and ruled out but searched as an audit.

    `gate_misses` counts confident objects that only such an audit found.
    """

    views: int = 0
    skipped: int = 0
    audited: int = 0
    gate_misses: int = 0

    def add(self, other: "Effort") -> None:
        """Count another search's views too."""
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass(frozen=True, eq=False)
class _Look:
    view: View
    pixels: NDArray[np.uint8]
    is_audit: bool


@dataclass(frozen=True)
class Searcher:
    """A network and how to use it.

    Attributes:
        floor: The lowest score that is kept as a candidate.
        confident: By `Kind`, the score from which no duplicate's pixels may be given up.
        batch: How many views go through the network at once.
        crowds: Whether a face gains from sure faces near it.
    """

    network: Network
    floor: float
    confident: tuple[float, float]
    tone_mapping: bool = True
    gate: Gate | None = None
    batch: int = 1
    crowds: bool = True

    def search(
        self, rgb: NDArray[np.uint8], sphere: Sphere | None, effort: Effort | None = None
    ) -> Candidates:
        """All candidates of an upright height x width x 3 picture, surest first."""
        effort = effort or Effort()
        size_wh = (rgb.shape[1], rgb.shape[0])
        parts, flags = [], [np.zeros((0, 2), np.bool_)]
        for number in range(pass_count(size_wh)):
            rgb = shrunken(rgb) if number else rgb
            pass_wh, zoom = (rgb.shape[1], rgb.shape[0]), SHRINK**number
            pass_sphere = sphere and sphere.scaled(pass_wh[0] / size_wh[0], pass_wh[1] / size_wh[1])
            # Shrunken passes cost little, and are the only look at what is large.
            gate = None if number else self.gate
            looks = self._looks(rgb, plan_views(pass_wh, pass_sphere), gate, effort)
            for look, cells in self._run(looks):
                found = voted(cells)
                found = found[boxes.sizes(found.xyxy).max(1) >= (_MIN_SHRUNKEN_PX if number else 0)]
                found = reconsidered(self.network, look.pixels, found)
                # What only one look saw stays a candidate, for other views to confirm.
                found = _discounted(replace(found, score=found.score.clip(self.floor)), zoom)
                found = found[found.score >= self.floor]
                parts.append(replace(found, xyxy=look.view.picture_boxes(found.xyxy) * zoom))
                cut = look.view.cuts(found.xyxy)
                flags.append(np.column_stack([cut, np.full(len(cut), look.is_audit)]))
        wrap_px = wrap_width(size_wh, sphere)
        found = _tidied(joined(parts), size_wh, wrap_px is not None)
        real = boxes.sizes(found.xyxy).min(1) >= 1
        found, (cut, audited) = found[real], np.concatenate(flags)[real].T
        whole = self._merged(found, cut, wrap_px)
        if audited.any():
            unaided = self._merged(found[~audited], cut[~audited], wrap_px)
            effort.gate_misses += max(
                self._count_confident(whole) - self._count_confident(unaided), 0
            )
        return _tidied(whole, size_wh, wrap_px is not None)

    def _merged(self, found: Candidates, cut: NDArray[np.bool_], wrap_px: int | None) -> Candidates:
        confident = np.array(self.confident)
        objects = merged(found, cut, confident, wrap_px)
        if not self.crowds:
            return objects
        # Once more, since a kept box must hold each duplicate that has now become confident.
        return merged(heartened(found, objects, wrap_px), cut, confident, wrap_px)

    def _count_confident(self, found: Candidates) -> int:
        return int((found.score >= np.array(self.confident)[found.kind]).sum())

    def _run(self, looks: Iterator[_Look]) -> Iterator[tuple[_Look, Candidates]]:
        for _, alike in groupby(looks, lambda look: look.pixels.shape):
            while batch := list(islice(alike, self.batch)):
                cells, view = cells_of(self.network, [look.pixels for look in batch], self.floor)
                yield from ((look, cells[view == at]) for at, look in enumerate(batch))

    def _looks(
        self, rgb: NDArray[np.uint8], views: list[View], gate: Gate | None, effort: Effort
    ) -> Iterator[_Look]:
        """The views that are to be searched, cut one at a time. A dark one also comes lifted."""
        for view in views:
            pixels = view.pixels(rgb)
            ruled_out = gate is not None and gate.rules_out(pixels)
            is_audit = ruled_out and is_audited(pixels, view)
            effort.add(Effort(1, ruled_out and not is_audit, is_audit))
            if is_audit or not ruled_out:
                yield _Look(view, pixels, is_audit)
                if self.tone_mapping and tone.is_dark(pixels):
                    yield _Look(view, tone.lifted(pixels), is_audit)


def _discounted(found: Candidates, zoom: int) -> Candidates:
    size_px = np.sqrt(boxes.areas(found.xyxy)).clip(1) * zoom
    factor = np.exp(-np.log2(size_px / _DISCOUNTED_FROM_PX).clip(0, _MAX_DISCOUNT))
    return replace(found, score=found.score * factor / (found.score * factor + 1 - found.score))


def _tidied(found: Candidates, size_wh: tuple[int, int], wraps: bool) -> Candidates:
    """On the picture, and rounded as they are stored, so that a rerun decides the same."""
    xyxy = boxes.confined(found.xyxy.round(1), size_wh, wraps).round(1)
    return Candidates(xyxy, found.score.round(4), found.kind)
