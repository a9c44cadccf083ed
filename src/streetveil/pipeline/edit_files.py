"""Edits files: those that people write, and those that a work folder exports for other jobs."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streetveil.decide.edits import Edit, Sha256
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import InputError
from streetveil.files.coco import normalise_file_name
from streetveil.files.documents import Strict, read_json, require_version, validate
from streetveil.pipeline.inputs import Source
from streetveil.workspace.decisions import STORE, find_decisions, find_hidden_places
from streetveil.workspace.folder import WorkFolder

EDITS_VERSION = 2


class _ListedEdit(Edit):
    #: The checksums of the originals that it follows, whatever their names.
    originals: tuple[Sha256, ...] | None = None


class _Document(Strict):
    format_version: int
    edits: list[_ListedEdit]
    standing_requests: list[HiddenPlace] = []  # noqa: RUF012 (pydantic copies it)


@dataclass(frozen=True)
class EditsFile:
    """Each edit with the originals that it follows, or None if it goes by name alone."""

    edits: list[tuple[Edit, Sequence[str] | None]] = field(default_factory=list)
    hidden_places: list[HiddenPlace] = field(default_factory=list)

    def to_bytes(self) -> bytes:
        """Encode it as the JSON that `read_edits` reads."""
        listed = [
            edit.model_dump(exclude_defaults=True) | {"originals": originals}
            for edit, originals in self.edits
        ]
        places = [place.model_dump(exclude_none=True) for place in self.hidden_places]
        document = {"format_version": EDITS_VERSION, "edits": listed, "standing_requests": places}
        return json.dumps(document, indent=1).encode()


def read_edits(path: Path) -> EditsFile:
    """Read an edits file of any format."""
    raw = read_json(path)
    require_version(raw, EDITS_VERSION, path)
    document = validate(_Document, raw, path)
    edits = document.edits
    plain = (Edit(**edit.model_dump(exclude={"originals"})) for edit in edits)
    return EditsFile(
        [*zip(plain, (edit.originals for edit in edits), strict=True)], document.standing_requests
    )


def export_edits(work: WorkFolder, only_stored_hides: bool = False) -> EditsFile:
    """Collect the decisions about a work folder's files, tied to their originals' content."""
    originals: dict[Edit, list[str]] = defaultdict(list)
    for record in work.records():
        if not record.input:
            continue
        decisions = find_decisions(work, record)
        edits = [edit for edit in decisions.edits if not (edit.hides or only_stored_hides)]
        edits += [
            hide.scale_to(record.size_wh)
            for hide in decisions.hides
            if hide.origin == STORE or not only_stored_hides
        ]
        for edit in edits:
            originals[edit].append(record.sha256)
    places = find_hidden_places(work, () if only_stored_hides else work.history().hidden_places)
    return EditsFile(list(originals.items()), places)


class EditIndex:
    """The edits of some files, by the input, run or content that they are for."""

    def __init__(self, files: Iterable[EditsFile]) -> None:
        self._by_name: dict[tuple[bool, str], list[Edit]] = defaultdict(list)
        self.by_content: dict[str, list[Edit]] = defaultdict(list)
        for edit, originals in (pair for file in files for pair in file.edits):
            key = (edit.run is not None, normalise_file_name(edit.file or edit.run or ""))
            for sha256 in originals or ():
                self.by_content[sha256].append(edit)
            if originals is None:
                self._by_name[key].append(edit)

    @property
    def named(self) -> frozenset[Edit]:
        """The edits that go by the name of a file or run."""
        return frozenset(edit for edits in self._by_name.values() for edit in edits)

    def look_up(self, source: Source, run_id: str) -> tuple[Edit, ...]:
        """Return the edits that name an input or its run. A video is also a run of its own."""
        name, folder = normalise_file_name(source.name), normalise_file_name(source.run)
        keys = dict.fromkeys(
            [
                (False, name),
                (True, folder),
                (True, name),
                (True, run_id),
                (False, normalise_file_name(source.own_name)),
            ]
        )
        return tuple(edit for key in keys for edit in self._by_name.get(key, ()))

    def require_inputs(self, used: Iterable[Edit], earlier: Collection[str], path: object) -> None:
        """Refuse an edit that has never named an input: the file that was meant would be sharp."""
        for edit in sorted(self.named - set(used), key=Edit.to_text):
            if edit.identity not in earlier:
                raise InputError(
                    f"{path}: the edit {edit.to_text()[:300]} is for no input. Give a file's"
                    " path below the input folder, or a run's folder."
                )
