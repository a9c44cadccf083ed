"""The few settings that the app offers, and the library's settings that they stand for."""

import io
import math
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import AfterValidator, Field

from streetveil.files.documents import Strict
from streetveil.files.storage import LocalPath
from streetveil.geometry.boxes import split_at_seam
from streetveil.kinds import MAIN_KINDS, Kind
from streetveil.settings import Settings, Share
from streetveil.web.app.jobs.survey import Survey

_MASK_PX = 2048


def _order_classes(names: tuple[str, ...]) -> tuple[str, ...]:
    return Settings(hide=names).hide


class Choices(Strict):
    """What the user chose on the page Try.

    Attributes:
        mask: Boxes to hide in every picture: x, y, width and height, as shares of the picture.
        commercial: Use the model that allows commercial use.
    """

    hide: Annotated[tuple[str, ...], AfterValidator(_order_classes)] = Settings().hide
    style: Literal["soft", "mosaic", "solid"] = "soft"
    nadir_deg: Annotated[float, Field(gt=0, le=80)] | None = None
    mask: Annotated[tuple[tuple[Share, Share, Share, Share], ...], Field(max_length=50)] = ()
    audio: bool = True
    stills_every_m: Annotated[float, Field(ge=0, le=1000)] = 0.0
    strip_metadata: bool = False
    commercial: bool = False

    @property
    def finds_bodies(self) -> bool:
        """Whether it needs the detector of people and vehicles."""
        return any(kind.plural in self.hide for kind in Kind if kind not in MAIN_KINDS)

    @property
    def changed(self) -> set[str]:
        """The names of those that differ from the defaults."""
        return set(self.model_dump(exclude_defaults=True))

    def fit_to(self, survey: Survey) -> Self:
        """Leave out a mask, a nadir cap or stills, if a folder's files cannot take them."""
        mask = self.mask if survey.has_one_shape else ()
        nadir_deg = self.nadir_deg if any(sample.sphere for sample in survey.samples) else None
        stills = {} if survey.counts["clip"] else {"stills_every_m": 0.0}
        return self.model_copy(update={"mask": mask, "nadir_deg": nadir_deg, **stills})

    def to_settings(self, names: Collection[str], survey: Survey, mask_file: Path) -> Settings:
        """Make settings with only some of the choices, so that a delivery keeps its others."""
        values: dict[str, Any] = self.model_dump(include=set(names) - {"commercial"})
        if "audio" in values:
            values["video"] = {"audio": values.pop("audio")}
        if "mask" in values:
            values["mask"] = self._write_mask(survey, mask_file) if self.mask else None
        return Settings.model_validate(values)

    def _write_mask(self, survey: Survey, path: Path) -> Path:
        sample = survey.samples[0]
        scale = min(_MASK_PX / max(sample.size_wh), 1)
        width, height = (max(round(side * scale), 1) for side in sample.size_wh)
        area, wraps = (
            np.zeros((height, width), np.uint8),
            bool(sample.sphere and sample.sphere.wraps),
        )
        for x, y, across, down in self.mask:
            start = math.floor(x * width), math.floor(y * height)
            rect = (*start, math.ceil((x + across) * width), math.ceil((y + down) * height))
            for x0, y0, x1, y1 in split_at_seam(rect, (width, height), wraps):
                area[y0:y1, x0:x1] = 255
        Image.fromarray(area).save(encoded := io.BytesIO(), "PNG")
        LocalPath(path).write(encoded.getvalue())
        return path
