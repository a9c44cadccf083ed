"""Candidates and edits that the user supplies in files, sorted by the input that they are for."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.edits import Edit
from streetveil.errors import InputError
from streetveil.files.coco import normalise_file_name, read_coco
from streetveil.files.documents import Strict, read_json, require_version, validate
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.tasks import SuppliedCandidates

EDITS_VERSION = 1


class _EditsFile(Strict):
    format_version: int
    edits: list[Edit]


def read_edits(path: Path) -> list[Edit]:
    """Read the edits in a JSON file."""
    raw = read_json(path)
    require_version(raw, EDITS_VERSION, path)
    return validate(_EditsFile, raw, path).edits


def encode_edits(edits: Iterable[Edit]) -> bytes:
    """Encode edits as the JSON that `read_edits` reads."""
    listed = [edit.model_dump(exclude_defaults=True) for edit in edits]
    return json.dumps({"format_version": EDITS_VERSION, "edits": listed}, indent=1).encode()


class EditIndex:
    """Edits by the file or run that they name."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits: dict[tuple[bool, str], list[Edit]] = defaultdict(list)
        for edit in edits:
            name = normalise_file_name(edit.file or edit.run or "")
            self._edits[edit.run is not None, name].append(edit)

    @staticmethod
    def _keys(source: Source) -> list[tuple[bool, str]]:
        name = normalise_file_name(source.name)
        return [(False, name), (True, normalise_file_name(source.run)), (True, name)]

    def look_up(self, source: Source) -> tuple[Edit, ...]:
        """Return one input's edits. A video is its own run, and is also in its folder's run."""
        return tuple(edit for key in self._keys(source) for edit in self._edits.get(key, ()))

    def find_unused(self, sources: Iterable[Source]) -> list[str]:
        """List the files and runs that edits name but that are not among `sources`."""
        used = {key for source in sources for key in self._keys(source)} if self._edits else set()
        return [name for is_run, name in self._edits if (is_run, name) not in used]


class Detections:
    """A COCO file's boxes as candidates. One without a score counts as certain."""

    def __init__(self, path: Path) -> None:
        self._coco = coco = read_coco(path)
        if coco.other_classes and not coco.kinds:
            raise InputError(
                f"{path}: its classes are {', '.join(coco.other_classes[:5])}, so it would hide "
                "nothing. Name them face and plate."
            )
        self.warnings = [
            f"{path}: boxes of class {name!r} are not redacted" for name in coco.other_classes
        ]

    def look_up(self, source: Source) -> SuppliedCandidates:
        """Return the candidates of one input."""
        coco = self._coco
        index = coco.index_by_name.get(normalise_file_name(source.name))
        rows = np.zeros(0, np.intp) if index is None else coco.rows_by_image[index]
        scores = np.nan_to_num(coco.score[rows], nan=1.0)
        found = Candidates(coco.xyxy[rows], scores, coco.kind[rows])
        size_wh = None if index is None else coco.images[index].size_wh
        return SuppliedCandidates(coco.source, size_wh, found, coco.frame[rows])
