"""A network's layers, as listed in its model card. Training needs them; inference does not."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from streetveil.detect.grid import STRIDES_PX

_PER_LEVEL = Field(min_length=len(STRIDES_PX), max_length=len(STRIDES_PX))
_Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], _PER_LEVEL]
_Counts = Annotated[tuple[Annotated[int, Field(ge=0, le=16)], ...], _PER_LEVEL]


class Architecture(BaseModel):
    """A backbone under a feature pyramid. Each tuple has one entry for each stride from 4 to 64.

    Attributes:
        backbone: `plain` starts each stage with a strided convolution. `resnet` has a ResNet's
            stem, and starts each stage that has blocks with a strided block.
        stage_blocks: The residual blocks of each stage.
        deep_heads: Each level of the pyramid has two 3 x 3 convolutions in place of one.
    """

    model_config = ConfigDict(frozen=True)

    backbone: Literal["plain", "resnet"] = "plain"
    stage_widths: _Widths
    stage_blocks: _Counts
    pyramid_widths: _Widths
    deep_heads: bool = False


ModelName = Literal["fast", "standard", "large"]
ARCHITECTURES: dict[ModelName, Architecture] = {
    "fast": Architecture(
        stage_widths=(16, 32, 64, 80, 96),
        stage_blocks=(0, 1, 2, 2, 1),
        pyramid_widths=(32, 32, 48, 64, 64),
    ),
    "standard": Architecture(
        stage_widths=(32, 64, 96, 128, 128),
        stage_blocks=(0, 1, 2, 2, 1),
        pyramid_widths=(32, 48, 64, 96, 96),
    ),
    # ResNet-18, and one more convolution to reach stride 64.
    "large": Architecture(
        backbone="resnet",
        stage_widths=(64, 128, 256, 512, 192),
        stage_blocks=(2, 2, 2, 2, 0),
        pyramid_widths=(64, 96, 128, 128, 128),
        deep_heads=True,
    ),
}
