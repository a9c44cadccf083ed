"""A row of the ledger: one decision, which is never changed once it is made."""

import json
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.files.checksums import hash_values

#: The origin of what reviewers drew or labelled.
EDITOR = "editor"
#: The subject of the standing requests that have a latitude, which every delivery shares.
EARTH = "earth"


class Row(BaseModel):
    """An `edit`, a standing request for a `place`, or the end of the row that it `undoes`.

    Attributes:
        delivery: The id of the work folder in which it was made.
        origin: `EDITOR`, or `appeal:`, `edits:` or `place:` and a hash that says which one.
        subject: What it is about: a `Record.picture`, a `run_subject` or a `place_subject`.
        size_wh: With `orientation`, how the picture was shown when the edit was drawn.
        parent: The row that this one repeats for one picture. It ends when that one does.
    """

    model_config = ConfigDict(frozen=True)

    id: str = Field(default_factory=lambda: secrets.token_hex(16))
    time_s: float = Field(default_factory=time.time)
    author: str = ""
    delivery: str
    origin: str
    subject: str
    edit: Edit | None = None
    size_wh: tuple[int, int] | None = None
    orientation: int | None = None
    place: HiddenPlace | None = None
    undoes: str | None = None
    parent: str | None = None

    @property
    def root(self) -> str:
        """The id of the row with which this decision was first made."""
        return self.parent or self.id

    @property
    def hides(self) -> bool:
        """Whether it hides something."""
        return self.edit.hides if self.edit else self.place is not None

    @property
    def is_projected(self) -> bool:
        """Whether it is the place of a standing request, as one picture shows it."""
        return self.origin.startswith("place:")

    def undo(self, delivery: str, author: str = "") -> "Row":
        """Make the row that ends this one."""
        about = {"origin": self.origin, "subject": self.subject}
        return Row(delivery=delivery, author=author, undoes=self.id, **about)

    def repeat(self, **changes: Any) -> Self:
        """Repeat this decision for a picture. Whoever does so gets the same id, so it merges."""
        row = self.model_copy(update=changes | {"parent": self.root})
        return row.model_copy(
            update={"id": hash_values(self.root, row.subject, row.edit and row.edit.identity)}
        )

    def edit_on(self, size_wh: tuple[int, int] | None, orientation: int | None) -> Edit:
        """Its edit, for the picture at another size or turned by another tag."""
        assert self.edit is not None
        drawn_wh = self.edit.size or self.size_wh
        if drawn_wh and orientation and self.orientation and orientation != self.orientation:
            return self.edit.turn(drawn_wh, self.orientation, orientation)
        is_scaled = self.edit.size or size_wh == self.size_wh
        return self.edit if is_scaled else self.edit.model_copy(update={"size": drawn_wh})

    def to_text(self) -> str:
        """Serialise as ASCII JSON, whose escapes can represent any file name."""
        return json.dumps(self.model_dump(exclude_defaults=True), separators=(",", ":"))


@dataclass(frozen=True)
class FileRows:
    """The rows in force that concern one file of a `delivery`, as they were at `read_s`."""

    delivery: str
    rows: tuple[Row, ...]
    read_s: float


def in_force(rows: Collection[Row]) -> list[Row]:
    """Keep the decisions that none of the rows has ended."""
    ended = {row.undoes for row in rows if row.undoes}
    return [row for row in rows if not (row.undoes or row.id in ended or row.parent in ended)]


def run_subject(delivery: str, run_id: str) -> str:
    """The subject of a capture run's zones, which belong to one delivery."""
    return f"run:{hash_values(delivery, run_id)}"


def place_subject(delivery: str, place: HiddenPlace | None = None) -> str:
    """The subject of a standing request. One in a pose file's metres belongs to one delivery."""
    return EARTH if place and place.latitude is not None else f"metres:{delivery}"


def appeal_origin(ticket: str) -> str:
    """The origin of an appeal's rows. The ticket itself is the appellant's secret."""
    return f"appeal:{hash_values(ticket)[:16]}"
