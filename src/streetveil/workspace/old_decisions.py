"""Turning the decisions that version 0.1 stored into rows of the ledger.

There, a hide could lie in the store's tables `edits` and `appeals`, in a record, or in `hides/`.
Each becomes a row whose id is a hash, so that a migration can be repeated after a crash, and so
that an old backup merges with the folder that it was taken from.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from streetveil.decide.edits import Edit, Keyframe, xywh_from_xyxy
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.files.checksums import hash_values
from streetveil.files.storage import StoragePath
from streetveil.workspace.edits_file import edits_origin
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import Record
from streetveil.workspace.rows import EDITOR, Row, appeal_origin, place_subject, run_subject
from streetveil.workspace.store import Store

OldJson = dict[str, Any]
#: The origin of a hide whose source is not known. `--forget-hides` can end it.
_EARLIER = "edits:earlier"


class OldDecisions:
    """The decisions in a store of format 1 to 3, and in the files beside it."""

    def __init__(self, work: WorkFolder, store: Store, location: str) -> None:
        self.work, self.location, self.delivery = work, location, work.delivery_id()
        self.history = read_old_json(work.root / "history.json")
        self.content_files = list((work.root / "hides").walk())
        self.tables: dict[str, list[OldJson]] = defaultdict(list)
        store.read_format()
        with store.connect() as database:
            for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                self.tables[table] = [*map(dict, database.execute(f'SELECT * FROM "{table}"'))]
        self.stale = {os.fsdecode(row["name"]) for row in self.tables["stale"]}
        #: By scope and name: each edit, its origin, and the revision that added it.
        self.edits: dict[tuple[str, str], list[tuple[Edit, str, int]]] = defaultdict(list)
        self.places: dict[HiddenPlace, str] = {}
        deleted = [
            row["detail"][8:] for row in self.tables["log"] if row["detail"][:9] == "deleted {"
        ]
        deleted += [row["edit"] for row in self.tables["deleted_edits"]]
        self.ended = {(Edit.from_text(text).identity, EDITOR) for text in deleted}
        for row in self.tables["edits"]:
            self._add_edit(row["scope"], row["name"], row["edit"], EDITOR, row.get("added_in", 1))
            self.ended.discard((Edit.from_text(row["edit"]).identity, EDITOR))
        ended_places = [row["place"] for row in self.tables["deleted_places"]]
        for row in self.tables["appeals"]:
            origin, text = appeal_origin(row["ticket"]), row.get("adjusted") or row["request"]
            if row["kind"] == "hide":
                self._add_edit("file", row["name"], text, origin, 0)
                self.ended |= (
                    {(Edit.from_text(text).identity, origin)} if _is_rejected(row) else set()
                )
            elif row["kind"] == "standing" and row["status"] == "confirmed":
                self.places[HiddenPlace.model_validate_json(text)] = origin
            ended_places += [text] * (row["kind"] == "standing" and _is_rejected(row))
        gone = {*map(HiddenPlace.model_validate_json, ended_places)} - self.places.keys()
        self.ended |= {(place.origin, "place") for place in gone}
        for place in map(HiddenPlace.model_validate, self.history.get("hidden_places", ())):
            self.places.setdefault(place, _EARLIER)
        self.origins: dict[Edit, list[str]] = defaultdict(list)
        for edit, origin, _ in (entry for entries in self.edits.values() for entry in entries):
            self.origins[edit].append(origin)

    def _add_edit(self, scope: str, name: bytes, text: str, origin: str, revision: int) -> None:
        self.edits[scope, os.fsdecode(name)].append((Edit.from_text(text), origin, revision))

    def convert_store(self, path: Path) -> Store:
        """Make a store of today's format with all but the ledger."""
        store = Store.open(path)
        sign_offs = [
            {"picture": row["sha256"], "reviewer": row["reviewer"], "time_s": row["time_s"]}
            | {"skipped": row.get("skipped", 0)}
            for row in self.tables["reviewed"]
        ]
        copied = {n: self.tables[n] for n in ("log", "appeals", "rounds", "tiles", "labellings")}
        with store.transaction() as database:
            for table, rows in (copied | {"sign_offs": sign_offs}).items():
                for row in rows:
                    query = f"REPLACE INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
                    database.execute(query, row)
        return store

    def list_shared_rows(self) -> Iterator[Row]:
        """Make the rows of un-hidings, standing requests and runs' zones."""
        for key in self.ended:
            root = hash_values(self.delivery, *key)
            yield self._make_row(("undo", root), _EARLIER, "", undoes=root)
        for place, origin in self.places.items():
            subject = place_subject(self.delivery, place)
            yield self._make_row((place.origin, "place"), origin, subject, place=place)
        for (scope, name), entries in self.edits.items():
            for edit, origin, _ in entries if scope == "run" else ():
                subject = run_subject(self.delivery, name)
                yield self._make_row((edit.identity, origin), origin, subject, edit=edit)

    def list_content_rows(self) -> Iterator[Row]:
        """Make the rows of the hides that were kept by an original's checksum."""
        for name in self.content_files:
            for hide in read_old_json(self.work.root / f"hides/{name}").get("hides", ()):
                yield from self._convert_hide(hide, Path(name).stem.partition("-")[2])

    def list_rows(self, record: Record, raw: OldJson) -> list[Row]:
        """Make the rows about one file. `raw` is its old record."""
        if not record.input:
            return []
        hides = [*(raw.get("hides") or ())]
        supplied = [Edit(**edit) for edit in raw.get("edits", ())]
        if "hides" not in raw and "edits" in raw:
            supplied += self._rebuild_lost_edits(record, supplied)
        supplied = [edit for edit in supplied if not (edit.hides and "hides" in raw)]
        hides += [
            {"edit": edit, "origin": self._guess_origin(edit), "size_wh": record.size_wh}
            for edit in supplied
        ]
        # The first row with an id is the one that counts, and these know the size it was drawn on.
        rows = [row for hide in hides for row in self._convert_hide(hide, record.sha256)]
        for key in (("file", record.name), ("run", record.run_id)):
            for edit, origin, revision in self.edits.get(key, ()):
                # A run's keep zone spares only the files that were there when it was drawn.
                if edit.hides or edit.file or revision > raw.get("run_revision", 0):
                    rows.append(self._repeat(edit, origin, record.sha256, record.size_wh))
        return [
            row
            for row in rows
            if row.edit and (row.hides or row.edit.sha256 in (None, row.subject))
        ]

    def _guess_origin(self, edit: Edit) -> str:
        is_projected = edit.label == "standing request" and len(self.places) == 1
        return next(iter(self.places)).origin if is_projected else "other"

    def _convert_hide(self, hide: OldJson, sha256: str) -> list[Row]:
        edit, origin = Edit.model_validate(hide["edit"]), hide["origin"]
        if origin == "store":
            lost = appeal_origin(edit.identity) if edit.action == "appeal" else EDITOR
            origins = self.origins.get(edit) or [lost]
        elif origin.startswith("edits:"):
            origins = [edits_origin(self.location, self.delivery, origin.removeprefix("edits:"))]
        else:
            origins = [origin if origin.startswith("place:") else _EARLIER]
        return [self._repeat(edit, one, sha256, tuple(hide["size_wh"])) for one in origins]

    def _rebuild_lost_edits(self, record: Record, supplied: list[Edit]) -> Iterator[Edit]:
        """The first records had no hides. Make an edit for each manual region whose own is lost."""
        known = {edit.identity for edit in (*supplied, *self.origins)} | {k for k, _ in self.ended}
        lost: dict[tuple[str, bool], list[Keyframe]] = defaultdict(list)
        frames = self.work.records.regions(record) if record.output else ()
        for number, frame in enumerate(frames):
            for region in frame.regions:
                # An automatic region that was painted over has its own identity after `manual#`.
                is_edit = region.reason == "manual" and region.identity.count("#") == 1
                if is_edit and region.identity not in known:
                    keyframe = Keyframe(frame=number, bbox=xywh_from_xyxy(region.rect))
                    lost[region.identity, bool(region.colour)].append(keyframe)
        for (_, is_appeal), keyframes in lost.items():
            place = (
                {"keyframes": tuple(keyframes)} if record.frames else {"bbox": keyframes[0].bbox}
            )
            yield Edit(action="appeal" if is_appeal else "hide", file=record.name, **place)

    def _repeat(self, edit: Edit, origin: str, sha256: str, size_wh: tuple[int, ...]) -> Row:
        key = (origin, "place") if origin.startswith("place:") else (edit.identity, origin)
        return self._make_row(key, origin, sha256, edit=edit, size_wh=size_wh).repeat()

    def _make_row(self, key: tuple[str, str], origin: str, subject: str, **fields: Any) -> Row:
        id_ = hash_values(self.delivery, *key)
        return Row(
            id=id_, time_s=0, delivery=self.delivery, origin=origin, subject=subject, **fields
        )


def _is_rejected(appeal: OldJson) -> bool:
    return bool(appeal["status"] == "rejected")


def read_old_json(file: StoragePath) -> OldJson:
    """Read a JSON object that version 0.1 wrote. A missing or damaged file counts as empty."""
    with suppress(OSError, ValueError):
        if isinstance(raw := json.loads(file.read()), dict):
            return raw
    return {}
