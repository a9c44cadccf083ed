"""The two classes of object that the detector knows."""

from enum import IntEnum


class Kind(IntEnum):
    """A class of object. Its value is its channel in the network and its code in arrays."""

    FACE = 0
    PLATE = 1

    @property
    def label(self) -> str:
        """The name used in files and reports."""
        return self.name.lower()


#: An object narrower than this identifies nobody, and is no target.
MIN_WIDTH_PX = 8
