"""A job's last step for one file: add the job's own edits to its draft record, and publish it."""

from streetveil.decide.edits import Edit
from streetveil.errors import InputError
from streetveil.pipeline.publish import PlanRedaction, publish
from streetveil.pipeline.tasks import Context, Cost, Outcome, Task
from streetveil.workspace.decisions import OTHER, Renewal
from streetveil.workspace.records import Hide, Record


def publish_draft(
    context: Context, task: Task, draft: Record, plan: PlanRedaction, cost: Cost
) -> Outcome:
    """Publish a file with the edits file's edits and the standing requests that apply to it."""
    for edit in task.edits:
        _require_effect(edit, draft, context.edits_file)
    origins = dict.fromkeys(context.edits_by_content.get(draft.sha256, ()), OTHER)
    origins |= dict.fromkeys(task.edits, f"edits:{context.edits_file}")
    origins |= {edit: origin for origin, edits in task.placed.items() for edit in edits}
    hides = tuple(
        Hide(edit=edit, origin=origin, size_wh=draft.size_wh)
        for edit, origin in origins.items()
        if edit.hides
    )
    renewed = frozenset({f"edits:{context.edits_file}", *task.placed})
    renewal = Renewal(renewed, context.listed_edits, context.overrides.forget_hides)
    with context.work.lock_output(draft.name):
        previous = context.work.record(draft.name)
        previous = previous if previous and previous.sha256 == draft.sha256 else None
        _require_placed(context, task, previous)
        fields = {
            "edits": tuple(origins),
            "hides": hides,
            "standing": tuple(place.origin for place in context.hidden_places),
            "was_posed": bool(
                task.placement or task.has_track or (previous and previous.has_had_pose)
            ),
        }
        record, is_written = publish(
            context.out, context.work, draft.model_copy(update=fields), plan, renewal
        )
    return Outcome(task.source, "published" if is_written else "unchanged", record, cost)


def _require_effect(edit: Edit, draft: Record, edits_file: str | None) -> None:
    """Refuse a file on which an edit misses, since the place that was meant would be sharp."""
    # A run's keyframes are meant for its clips.
    if edit.run is not None and edit.keyframes and not draft.frames:
        return
    cause = edit.explain_no_effect(draft.canvas, draft.frames or 1)
    if edit.hides and edit.file and edit.sha256 not in (None, draft.sha256):
        cause = "was made on another original, by its sha256"
    if cause:
        raise InputError(f"the edit {edit.to_text()[:300]} in {edits_file} {cause}. Correct it.")


def _require_placed(context: Context, task: Task, previous: Record | None) -> None:
    """Refuse a file that may show the place of a standing request, if nothing can tell where."""
    unplaced = {place.origin for place in context.hidden_places} - set(task.placed)
    if previous and not context.overrides.forget_hides:
        # Its earlier hides are carried. And one that never had a pose is no worse off than before.
        unplaced -= set(previous.standing or ()) if previous.has_had_pose else unplaced
    if unplaced and not context.overrides.allow_unplaced:
        raise InputError(
            "it may show a place that a standing request hides, and has no pose that can locate"
            " that place. Give --poses, or --allow-unplaced if it was taken elsewhere."
        )
