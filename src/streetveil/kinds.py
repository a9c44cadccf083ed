"""The table of object classes. A new class is one more row of `Kind`."""

import re
from collections.abc import Iterable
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
        plural: Its name in `--hide` and in totals, if that is not its label with an s.
        optional: It is hidden only on request, and is neither labelled, audited nor evaluated.
    """

    guideline: str
    size_m: float
    size_spread: float = 1.4
    on_vehicle: bool = False
    in_crowds: bool = False
    min_rescore: float = 0.03
    threshold: float = 0.25
    spellings: str = ""
    plural: str = ""
    optional: bool = False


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
    PERSON = 2, ClassInfo(
        "A whole body.", size_m=1.0, size_spread=1.8, threshold=0.5, spellings="pedestrians?",
        plural="people", optional=True,
    )  # fmt: skip
    VEHICLE = 3, ClassInfo(
        "A whole motor vehicle.", size_m=2.2, size_spread=2.0, on_vehicle=True, threshold=0.5,
        spellings="cars?|trucks?|vans?|bus(es)?|motor(cycle|bike)s?", optional=True,
    )  # fmt: skip

    @property
    def label(self) -> str:
        """The name used in files and reports."""
        return self.name.lower()

    @property
    def plural(self) -> str:
        """The name used in `--hide` and in totals."""
        return self.info.plural or f"{self.label}s"


#: The classes that are hidden by default, and that labels and measurements are about.
MAIN_KINDS = tuple(kind for kind in Kind if not kind.info.optional)


def parse_kind(name: str, kinds: Iterable[Kind] = Kind) -> Kind | None:
    """Find the class for a name, in any letter case and any of the usual spellings."""
    letters = re.sub(r"[\s_-]", "", name.casefold())
    for kind in kinds:
        names = (kind.label, kind.plural, kind.info.spellings or kind.label)
        if re.fullmatch("|".join(names).replace("_", ""), letters):
            return kind
    return None


if TYPE_CHECKING:
    ClassName = str
    ClassNameOrOther = str
    AnyClassName = str
else:
    #: The labels as types, against which documents and options are checked.
    ClassName = Literal[tuple(kind.label for kind in MAIN_KINDS)]
    AnyClassName = Literal[tuple(kind.label for kind in Kind)]
    ClassNameOrOther = Literal[ClassName, "other"]
