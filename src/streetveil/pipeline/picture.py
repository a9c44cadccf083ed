"""Reading, searching, redacting and checking one still picture."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect.ensemble import Ensemble
from streetveil.detect.looks import ViewCounts
from streetveil.detect.scope import SearchScope
from streetveil.errors import InputError
from streetveil.fixed_areas import NO_AREAS, FixedAreas
from streetveil.geometry.sphere import Geometry, guess_sphere
from streetveil.media.fisheye import count_circles, has_insta360_trailer
from streetveil.media.formats import open_still
from streetveil.media.raster import Raster
from streetveil.media.still import Still
from streetveil.media.tags.gpano import find_geometry
from streetveil.media.tags.position import focal_px
from streetveil.redact.paint import Brush, plan_fills
from streetveil.redact.residue import Expectation, brightness, is_exposed, predict_brightness
from streetveil.regions import Paint, Region
from streetveil.settings import Settings
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.records import SearchResult


class Picture:
    """A still that is read and decoded only if some stage needs it, and then only once."""

    def __init__(self, read: Callable[[], bytes], settings: Settings, clock: Stopwatch) -> None:
        self._read, self.settings, self._clock = read, settings, clock

    @cached_property
    def data(self) -> bytes:
        """The file's bytes."""
        with self._clock("read"):
            return self._read()

    @cached_property
    def still(self) -> Still:
        """Its header and tags."""
        with self._clock("read"):
            return open_still(self.data)

    @cached_property
    def stored(self) -> Raster:
        """Its pixels, as they are stored."""
        still = self.still
        with self._clock("decode"):
            return still.decode()

    @property
    def upright(self) -> Raster:
        """The same pixels, upright."""
        return self.stored.upright(self.still.tags.orientation)

    def find_geometry(self, rgb: NDArray[np.uint8] | None = None) -> Geometry:
        """Find how it shows the world: by its tags and shape, and by its pixels if given."""
        size_wh = self.still.size_wh
        is_unstitched = has_insta360_trailer(self.data) and guess_sphere(size_wh)
        circles = 2 if is_unstitched else 0 if rgb is None else count_circles(rgb)
        return find_geometry(size_wh, self.still.tags.xmp, self.settings.projection, circles)

    def describe(
        self, found: Candidates, geometry: Geometry | None = None, effort: ViewCounts | None = None
    ) -> SearchResult:
        """Combine candidates with the facts about the picture that a decision needs."""
        still = self.still
        return SearchResult(
            size_wh=still.size_wh,
            sphere=(geometry or self.find_geometry()).sphere,
            orientation=still.tags.orientation,
            focal_px=focal_px(still.tags.exif, still.size_wh),
            candidates=found.rows(),
            outlines=dict(found.outlines),
            effort=effort or ViewCounts(),
        )

    def search(self, detector: Ensemble, areas: FixedAreas = NO_AREAS) -> SearchResult:
        """Run the network on it, but for what `areas` will cover."""
        upright, effort = self.upright, ViewCounts()
        with self._clock("detect"):
            geometry = self.find_geometry(rgb := upright.rgb())
            scope = SearchScope(covered=areas.list_covered(upright.size_wh, geometry.sphere))
            return self.describe(detector.search(rgb, geometry, effort, scope), geometry, effort)

    def redact(
        self, regions: Sequence[Region], brush: Brush, wraps: bool
    ) -> tuple[bytes, dict[str, Any]]:
        """Encode the picture with its regions hidden, then read the result back and check it.

        Returns:
            The file, and the fields of its record that say how it was written.

        Raises:
            InputError: The file is damaged, or what was written fails the check.
        """
        still, stripped = self.still, self.settings.strip_metadata
        tags = still.tags.for_display() if stripped else still.tags
        with self._clock("redact"):
            fills = plan_fills(self.upright, regions, brush, wraps)
            expected = predict_regions(self.upright, (*regions, *brush.fixed), fills, wraps)
        with self._clock("write"):
            data, bits = still.write(self.stored, fills, tags), self.stored.bits
        # The check decodes a second picture of the same size, so free this one first.
        del self.stored
        with self._clock("check"):
            written = open_still(data)
            same_size = written.size_wh == still.size_wh
            same = same_size and written.tags.exif.to_bytes() == tags.exif.to_bytes()
            if not same or written.removed or _has_exposed(written, expected, bits):
                raise InputError("the redacted file failed its check. Please report this as a bug.")
        removed = [*still.removed, *(["all tags but those for display"] if stripped else [])]
        notes = [still.coding.note] if still.coding.note else []
        removed = list(dict.fromkeys(removed))
        return data, {"format": still.format, "removed": removed, "notes": notes, "bits": bits}


def predict_regions(
    upright: Raster, regions: Sequence[Region], fills: Sequence[Paint], wraps: bool
) -> list[Expectation]:
    """Predict what each piece of each region must look like after redaction."""
    rects = [part for region in regions for part in region.pieces(upright.size_wh, wraps)]
    return predict_brightness(
        rects, [brightness(upright.crop(rect).rgb()) for rect in rects], fills
    )


def find_exposed(
    expected: Sequence[Expectation], upright: Raster, error_levels: float
) -> list[Expectation]:
    """Find the expected patches that a written picture does not hide."""
    return [
        patch
        for patch in expected
        if is_exposed(patch, brightness(upright.crop(patch.rect).rgb()), error_levels)
    ]


def _has_exposed(written: Still, expected: Sequence[Expectation], bits: int | None) -> bool:
    if not expected and written.coding.spread_px:
        # A JPEG with nothing to hide keeps its compressed data, which was already decoded once.
        return False
    upright = written.decode_brightness().with_bits(bits).upright(written.tags.orientation)
    return bool(find_exposed(expected, upright, written.coding.error_levels))
