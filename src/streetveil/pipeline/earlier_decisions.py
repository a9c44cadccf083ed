"""What a job must know before it starts: its runs, and what people decided about its inputs."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from streetveil.files.storage import Location, StoragePath
from streetveil.pipeline.edit_files import EditIndex, EditsFile, export_edits, read_edits
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.run_ids import RunIdentity, identify_runs
from streetveil.pipeline.tasks import Overrides
from streetveil.workspace.decisions import find_hidden_places, remember_pending_hides
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import History


@dataclass(frozen=True)
class JobDecisions:
    """A job's edits and runs, and the work folder's history before the job and with it."""

    index: EditIndex
    runs: Mapping[tuple[StoragePath, str], RunIdentity]
    earlier: History
    history: History


def read_decisions(
    work: WorkFolder,
    sources: Sequence[Source],
    edits: Location | None,
    overrides: Overrides,
    warn: Callable[[str], None],
) -> JobDecisions:
    """Collect edits and standing requests, from the edits file and from earlier jobs."""
    supplied, earlier = [read_edits(Path(edits))] if edits else [], work.history()
    remember_pending_hides(work)
    supplied += _read_sibling_edits(work, sources, warn)
    index, known_runs = EditIndex(supplied), dict(earlier.runs)
    runs = identify_runs(work, sources, known_runs)
    used = (edit for file in sources for edit in index.look_up(file, runs[file.run_key].id))
    index.require_inputs(used, set(earlier.applied_edits), edits)
    earlier_places = () if overrides.forget_hides else earlier.hidden_places
    places = (*earlier_places, *(place for file in supplied for place in file.hidden_places))
    hidden_places = tuple(find_hidden_places(work, places))
    applied = sorted({*earlier.applied_edits, *(edit.identity for edit in index.named)})
    history = History(runs=known_runs, hidden_places=hidden_places, applied_edits=tuple(applied))
    return JobDecisions(index, runs, earlier, history)


def _read_sibling_edits(
    work: WorkFolder, sources: Sequence[Source], warn: Callable[[str], None]
) -> Iterator[EditsFile]:
    """Read what people hid in neighbouring work folders that had the same input folders."""
    folders = {
        str(root / prefix).replace(os.sep, "/").rstrip("/")
        for root, prefix in {source.run_key for source in sources}
    }
    for sibling in work.list_siblings():
        if any(run.location in folders for run in sibling.history().runs.values()):
            exported = export_edits(sibling, only_stored_hides=True)
            if exported.edits or exported.hidden_places:
                warn(f"{sibling} has hides for the same originals, which this job applies too.")
                yield exported
