"""The table of object classes. A new class is one more row of `Kind`."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Literal

#: An object narrower than this is too small to identify anyone, so it need not be found.
MIN_WIDTH_PX = 8
#: A threshold for each class, indexed by `Kind`.
ClassThresholds = tuple[float, ...]


@dataclass(frozen=True)
class ClassInfo:
    """The properties of a class of object.

    Attributes:
        guideline: The instruction that tells labellers which objects belong to the class.
        size_m: The typical size of an object: the square root of its width times its height.
        size_spread: Nearly all objects are within this factor of that size.
        on_vehicle: Objects are parked or driving, and seldom high up. If False, they may walk.
        in_crowds: Raise the score of a weak candidate that has confident ones near it.
        min_rescore: The lowest score at which a candidate is scored again on a close-up crop.
        threshold: The default, where a model's card gives none.
        spellings: A pattern for its other names in label files, in lower case without separators.
    """

    guideline: str
    size_m: float
    size_spread: float = 1.4
    on_vehicle: bool = False
    in_crowds: bool = False
    min_rescore: float = 0.03
    threshold: float = 0.25
    spellings: str = ""


class Kind(IntEnum):
    """A class of object. Its value is its code in arrays and records, so add new rows last."""

    info: ClassInfo

    def __new__(cls, code: int, *info: ClassInfo) -> "Kind":
        """Split a row into its code and its `ClassInfo`."""
        kind = int.__new__(cls, code)
        kind._value_, (kind.info,) = code, info
        return kind

    FACE = 0, ClassInfo(
        "Hairline to chin, ear to ear, with an eye, nose or mouth in view. Profiles, masks,"
        " reflections and posters count.",
        size_m=0.17, in_crowds=True, spellings="humanfaces?",
    )  # fmt: skip
    # A close-up often finds a small or unusual plate that the first pass scored near zero.
    PLATE = 1, ClassInfo(
        "Two or more characters could be read.",
        size_m=0.24, size_spread=1.7, on_vehicle=True, min_rescore=0.002,
        spellings="(licen[cs]e|number|(vehicle)?registration)plates?",
    )  # fmt: skip

    @property
    def label(self) -> str:
        """The name used in files and reports."""
        return self.name.lower()


if TYPE_CHECKING:
    ClassName = str
    ClassNameOrOther = str
else:
    #: The labels as types, against which documents and options are checked.
    ClassName = Literal[tuple(kind.label for kind in Kind)]
    ClassNameOrOther = Literal[ClassName, "other"]
