"""Refusing to replace an output that belongs to another work folder or another original."""

from streetveil.errors import ClashError
from streetveil.files.storage import StoragePath, find_root, parse_location
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.recording import hash_file
from streetveil.pipeline.runs import read_pose_tags
from streetveil.pipeline.tasks import Context, Task
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import FileInfo, Record


def refuse_clash(context: Context, task: Task) -> None:
    """Raise `ClashError` if publishing a file would destroy a picture that is not its own."""
    source, target = task.source, context.out / task.source.name
    previous = context.work.record(source.name)
    if target.stamp() and not _is_ours(context.work, source.name, target, previous):
        if source.may_be_media():
            raise ClashError(
                f"{target} was not written with the work folder {context.work}, and may hide places"
                " that this job does not know of. Give the --work that wrote it, choose another"
                " output folder, or give --overwrite."
            )
    elif previous and previous.input and _has_changed(source, previous.input):
        outputs = (target, *map(parse_location, previous.locations))
        output = next((path for path in outputs if path.stamp()), None)
        if output and (
            _is_from_other_folder(task, previous) or _has_other_capture_time(source, output)
        ):
            raise ClashError(
                f"{output} is another picture of the same name, made from"
                f" {previous.input.location}. Choose another output and work folder, or put the two"
                " sets into sub-folders of one input. To replace it, give --overwrite."
            )


def _is_ours(work: WorkFolder, name: str, target: StoragePath, previous: Record | None) -> bool:
    if previous is None:
        return work.has_record(name)
    if target.canonical() in (parse_location(path).canonical() for path in previous.locations):
        return True
    # The output folder has moved, or release 0.1.0 failed the file without noting where it was.
    return not previous.locations or bool(
        previous.output and hash_file(target).sha256 == previous.output.sha256
    )


def _has_changed(source: Source, known: FileInfo) -> bool:
    try:
        return hash_file(source.path, known).sha256 != known.sha256
    except OSError:
        return known.location != str(source.path)


def _is_from_other_folder(task: Task, previous: Record) -> bool:
    """Whether a file is in another folder than the earlier original, other than by a rename."""
    earlier = parse_location(previous.input.location if previous.input else "")
    is_renamed = task.is_known_run and task.run_id == previous.folder and not earlier.stamp()
    return earlier.canonical() != task.source.path.canonical() and not is_renamed


def _has_other_capture_time(source: Source, output: StoragePath) -> bool:
    """Tell a second memory card at the same path from an edited photo, by the time in the tags."""
    published = Source(source.name, find_root(output, source.name))
    old, new = (read_pose_tags(file).camera_time_s for file in (published, source))
    return old is not None and new is not None and abs(old - new) >= 1
