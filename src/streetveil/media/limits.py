"""Size limits, checked from a file's header alone. They are well above any camera's output."""

from collections.abc import Iterator
from contextlib import contextmanager

from streetveil.errors import InputError

MAX_PIXELS = 500_000_000
MAX_SIDE_PX = 65_535
MAX_STILL_BYTES = 4 << 30
MAX_PARTS = 1_000_000  # Segments or chunks in one file.
MAX_METADATA_BYTES = 16 << 20
MAX_JPEG_SEGMENT_BYTES = 65_533  # Without its marker and length.


def require_size(width: int, height: int) -> None:
    """Refuse a picture that is empty or too large, before any memory is allocated for it."""
    if width <= 0 or height <= 0:
        raise damaged_error("its header gives no size")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise InputError(
            f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_SIDE_PX} a side. Split or shrink the picture."
        )


def damaged_error(cause: object) -> InputError:
    """The error for a file that is cut short or corrupt."""
    return InputError(f"damaged or cut short ({cause}). Copy or export it again from its source.")


@contextmanager
def wrap_decoder_errors(*kinds: type[Exception]) -> Iterator[None]:
    """Report some kinds of error from a decoding library as a damaged file."""
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise damaged_error(str(error).strip()) from error
