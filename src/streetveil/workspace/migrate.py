"""Turning a work folder of release 0.1 into today's, once.

Only this module and `old_decisions` know the older formats.
"""

import glob
import os
import posixpath
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from streetveil.decide.edits import Edit
from streetveil.errors import InputError
from streetveil.files.checksums import hash_file, hash_values
from streetveil.files.one_file import OneFileFolder
from streetveil.files.storage import LocalPath, Location, StoragePath, parse_location
from streetveil.geometry.sphere import Sphere
from streetveil.media.identity import identify_file
from streetveil.settings import Settings
from streetveil.workspace import rounds
from streetveil.workspace.choices import list_choices
from streetveil.workspace.decisions import decide_file
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.job_info import JobInfo, RunInfo, pick_landmarks
from streetveil.workspace.ledger import Ledger
from streetveil.workspace.old_decisions import OldDecisions, OldJson, read_old_json
from streetveil.workspace.records import Record, Version, run_name
from streetveil.workspace.store import Store


def open_work_folder(out: StoragePath, work: Location | None, for_job: bool = False) -> WorkFolder:
    """Find an output's work folder, and bring it up to date."""
    folder, beside = WorkFolder.for_output(out, work), WorkFolder(parse_location(f"{out}.work"))
    if work is None and isinstance(out, OneFileFolder) and beside.exists and not folder.exists:
        # It lay beside the one file, where it may be public.
        upgrade(beside)
        if not for_job:
            return beside
        folder.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(beside.path, folder.path)
    upgrade(folder)
    return folder


def upgrade_neighbours(work: WorkFolder, inputs: Sequence[StoragePath]) -> None:
    """Migrate the work folders beside one that had the same inputs, and so shared their hides."""
    parent = work.path.parent if isinstance(work.root, LocalPath) else None
    # Unlike pathlib's, this glob passes over the folders of other users.
    for name in glob.glob("*/review.sqlite", root_dir=parent) if parent else ():  # noqa: PTH207
        neighbour = WorkFolder(LocalPath((work.path.parent / name).parent))
        if read_old_json(neighbour.root / "job.json").get("format_version") == 1:
            originals = (
                parse_location(r.input.location) for r in _list_records(neighbour) if r.input
            )
            if any(path.contains(original) for original in originals for path in inputs):
                upgrade(neighbour)


def upgrade(work: WorkFolder) -> None:
    """Migrate a work folder, unless it is of today's format or none at all."""
    if read_old_json(work.root / "job.json").get("format_version") != 1:
        return
    with work.lock_ledger(), tempfile.TemporaryDirectory(prefix="streetveil-") as scratch:
        if (job := read_old_json(work.root / "job.json")).get("format_version") != 1:
            return
        # The old store is kept until the end, since it is replaced before that.
        kept, copy = work.root / "review-0.1.sqlite", Path(scratch) / "old"
        if kept.stamp():
            copy.write_bytes(kept.read())
        elif work.store_file.stamp():
            work.copy_store(copy)
            kept.write(copy.read_bytes())
        old = OldDecisions(work, Store(copy), _guess_location(work, job))
        store = old.convert_store(Path(scratch) / "new")
        ledger, info = Ledger.open(work, copy=store.path), _convert_job(work, job, old)
        ledger.add([*old.list_shared_rows(), *old.list_content_rows()])
        for file in work.records.list_files():
            _convert_record(work, ledger, old, info, file)
        _enter_audit_digests(work, store)
        work.store_file.write(store.path.read_bytes())
        work.save_job_info(info)
    for name in ("history.json", "review-0.1.sqlite", *(f"hides/{n}" for n in old.content_files)):
        (work.root / name).remove()


def upgrade_backup(work: WorkFolder, backup: Store) -> None:
    """Migrate a copy of a backup. Its runs' keep zones lapse: it cannot say whom they spare."""
    if backup.read_format() < Store.FORMAT:
        old = OldDecisions(work, backup, work.root.canonical())
        store = old.convert_store(backup.path.with_name("converted"))
        own = (old.list_rows(record, {"run_revision": float("inf")}) for record in work.records)
        rows = [*old.list_shared_rows(), *(row for rows in own for row in rows)]
        Ledger(old.delivery, store, None, False).add(rows)
        store.path.replace(backup.path)


def _parse_record(raw: OldJson) -> Record | None:
    """Read an old record, with the fields that it lacks filled in and its hides left out."""
    with suppress(ValueError, KeyError):
        location = raw["input"]["location"] if raw.get("input") else raw["name"]
        kept = {
            key: value
            for key, value in raw.items()
            if value is not None and key not in ("hides", "written")
        }
        record = Record(**{"run_id": run_name(raw["name"], location), **kept})
        return record.model_copy(
            update={
                "sphere": record.sphere or (Sphere(record.size_wh) if record.wraps else None),
                "counts": ({"spared": len(record.spared)} if record.spared else {}) | record.counts,
                "was_posed": record.was_posed or record.placement is not None,
                "over_budget": record.over_budget
                and record.automatic_share > record.settings["area_budget"],
            }
        )
    return None


def _list_records(work: WorkFolder) -> Iterator[Record]:
    return filter(None, (_parse_record(read_old_json(file)) for file in work.records.list_files()))


def _guess_location(work: WorkFolder, job: OldJson) -> str:
    """Find where a work folder was made, since it may have been copied or moved with its output."""
    now, out = work.root.canonical(), parse_location(job["out"]).canonical()
    (parent, name), sibling = posixpath.split(out), posixpath.dirname(now)
    guesses = {now.removesuffix(".work"): f"{out}.work"} if now.endswith(".work") else {}
    guesses.setdefault(f"{sibling}/{name}", f"{parent}/{posixpath.basename(now)}")
    for record in _list_records(work):
        for folder, location in guesses.items():
            file = parse_location(folder if job.get("is_one_file") else f"{folder}/{record.name}")
            if record.output and file.stamp() and hash_file(file).sha256 == record.output.sha256:
                return location
    return now


def _convert_job(work: WorkFolder, job: OldJson, old: OldDecisions) -> JobInfo:
    """Work out the folders, runs and choices of a delivery from its records."""
    outputs, names = {job["out"]: None}, defaultdict[str, list[str]](list)
    runs = {
        run_id: RunInfo(folder=run["location"] or "/", prefix=run["prefix"])
        for run_id, run in old.history.get("runs", {}).items()
    }
    latest, converted = dict[str, Any](), dict[str, dict[str, Any]]()
    for record in _list_records(work):
        outputs |= {path[: -len(record.name) - 1]: None for path in record.outputs}
        if not (record.input and record.output):
            continue
        folder, _, name = record.input.location.replace(os.sep, "/").rpartition("/")
        run = RunInfo(folder=folder or "/", prefix=record.name.rpartition("/")[0])
        run, key = runs.get(record.run_id, run), hash_values(record.settings, record.areas)
        if key not in converted:
            # In version 0.1, `gate` named another shortcut, so it was no choice about this one.
            values = Settings(**record.settings | {"gate": True}).model_dump(exclude_defaults=True)
            converted[key] = list_choices(work, Settings(**values), work.areas(record.areas))
        model = record.model.name.removeprefix("streetveil-") if record.model else ""
        choices = converted[key] | ({"--model": [model]} if model in ("fast", "large") else {})
        choices |= {"--key-file": [job["key_file"]]} if job.get("key_file") else {}
        runs[record.run_id] = run.model_copy(update={"choices": run.choices | choices})
        names[record.run_id].append(name)
        latest |= choices
    for run_id, own in names.items():
        runs[run_id] = runs[run_id].model_copy(update={"landmarks": pick_landmarks(own)})
    is_one_file = job.get("is_one_file", False)
    info = JobInfo(
        outputs=(job["out"],) if is_one_file else tuple(outputs),
        is_one_file=is_one_file,
        inputs=job.get("inputs", ()),
        choices=latest,
        runs=runs,
    )
    return info.to_relative(old.location).to_absolute(work.root.canonical())


def _convert_record(
    work: WorkFolder, ledger: Ledger, old: OldDecisions, info: JobInfo, file: StoragePath
) -> None:
    raw = read_old_json(file)
    if "edits_digest" in raw:
        # A migration that was stopped has done this one, and its record has its rows.
        ledger.read_for([Record(**raw)])
        raw = raw | {"hides": [], "edits": [e for e in raw["edits"] if not Edit(**e).hides]}
    if (record := _parse_record(raw)) is None:
        return
    if str(moved := work.records.file(record.name)) != str(file):
        # Folders whose names end in `.json` were not yet spelt as their hashes.
        if (regions := parse_location(f"{str(file)[:-5]}.regions.jsonl")).stamp():
            work.records.file(record.name, ".regions.jsonl").write(regions.read())
        moved.write(file.read())
        file.remove()
    copies = (out / record.name for out in (info.open_outputs() if info.outputs else ()))
    written = [hash_file(copy, record.output).sha256 for copy in copies if _is_copy(copy, record)]
    written += [record.output.sha256] if record.output else []
    # The first records did not say which standing requests they had been checked against.
    fields: OldJson = {} if "standing" in raw else {"standing": tuple(p.origin for p in old.places)}
    if rows := old.list_rows(record, raw):
        ledger.add(rows)
        with suppress(InputError, OSError):
            original = parse_location(info.locate_original(record))
            if hash_file(original, record.input).sha256 == record.sha256:
                fields["identity"] = identify_file(original)
    record = record.model_copy(update=fields)
    if record.output and (rows or old.places):
        decisions = decide_file(record, *ledger.read_for([record]))
        painted = {one.identity for frame in work.records.regions(record) for one in frame.regions}
        lacks = any(
            edit.hides and edit.identity not in painted
            for edit in decisions.edits
            if not edit.explain_no_effect(record.canvas, record.frames or 1)
        )
        digest = "outdated" if lacks or record.name in old.stale else decisions.digest
        changes = {"edits_digest": digest, "standing": record.standing}
        record = decisions.enter(record).model_copy(update=changes)
    work.records.save(record.model_copy(update={"written": _list_versions(record, written)}))
    if record.input:
        work.records.index(record)


def _list_versions(record: Record, checksums: list[str]) -> dict[str, Version]:
    """Describe a file's copies. One that is not the latest had other settings, but its edits."""
    other = record.version.model_copy(update={"settings": ""})
    latest = record.output and record.output.sha256
    return {sha256: record.version if sha256 == latest else other for sha256 in checksums}


def _is_copy(file: StoragePath, record: Record) -> bool:
    """Whether a file may be ours though the record has another checksum: an earlier output's."""
    return (len(record.outputs) > 1 or not record.output) and bool(record.outputs and file.stamp())


def _enter_audit_digests(work: WorkFolder, store: Store) -> None:
    """Count an audit as current if its files, and the models that it names, are still the same."""
    for round_ in rounds.read_rounds(store):
        published = [(r.sha256, r.detector_label) for r in work.records if r.status == "published"]
        originals = {sha256 for sha256, _ in published}
        drawn = {entry.tile.sha256 for entry in rounds.read_entries(store, round_.id)}
        has_files = drawn == originals if round_.least_probability >= 1 else drawn <= originals
        if has_files and set(round_.models) <= {label for _, label in published}:
            query = "UPDATE rounds SET plan = json_set(plan, '$.digest', ?) WHERE id = ?"
            with store.transaction() as database:
                database.execute(query, (rounds.hash_delivery(work.records), round_.id))
