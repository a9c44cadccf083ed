"""`streetveil blur`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, plural, print_error, progress_bar
from streetveil.files.documents import write_json
from streetveil.files.storage import parse_location
from streetveil.kinds import Kind
from streetveil.pipeline.inputs import require_private
from streetveil.pipeline.job import Rollout, blur_files
from streetveil.pipeline.machines import Machines
from streetveil.pipeline.summary import Summary
from streetveil.pipeline.tasks import Overrides
from streetveil.settings import Style, read_settings
from streetveil.workspace.folder import WorkFolder

_RISKY = "May show what a person hid"
_VIDEO, _MANY = "Video", "Many machines"


def blur(
    inputs: options.Inputs,
    out: Annotated[str, typer.Option("--out", "-o", help="The folder for the redacted files.")],
    detections: Annotated[
        Path | None, typer.Option(help="Take candidates from this COCO file, and run no network.")
    ] = None,
    threshold: options.Threshold = None,
    model: options.Model = None,
    workers: options.Workers = None,
    work: options.Work = None,
    config: options.Config = None,
    poses: Annotated[
        Path | None,
        typer.Option(help="A CSV, GPX, OpenSfM or COLMAP file. By default, the photos' tags."),
    ] = None,
    edits: Annotated[Path | None, typer.Option(help="A file of manual regions and zones.")] = None,
    key_file: options.KeyFile = None,
    style: Annotated[
        Style | None, typer.Option(help="What takes a region's place. By default, mosaic.")
    ] = None,
    projection: options.ProjectionOption = None,
    strip_metadata: Annotated[
        bool, typer.Option("--strip-metadata", help="Keep only the tags that display needs.")
    ] = False,
    association: Annotated[
        bool | None, typer.Option(help="Let neighbouring views help each other.")
    ] = None,
    gate: options.Gate = None,
    device: options.DeviceOption = "cpu",
    json: options.Json = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove outputs whose originals are gone.")
    ] = False,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Replace outputs of other jobs or other originals.",
            rich_help_panel=_RISKY,
        ),
    ] = False,
    forget_hides: Annotated[
        bool,
        typer.Option(
            "--forget-hides",
            help="Drop earlier hides that neither the store nor --edits has.",
            rich_help_panel=_RISKY,
        ),
    ] = False,
    allow_unplaced: Annotated[
        bool,
        typer.Option(
            "--allow-unplaced",
            help="Publish files without a pose, despite standing requests.",
            rich_help_panel=_RISKY,
        ),
    ] = False,
    audio: Annotated[
        bool | None,
        typer.Option(help="Copy the sound. Voices identify people.", rich_help_panel=_VIDEO),
    ] = None,
    codec: Annotated[
        Literal["same", "h264", "hevc", "vp9"] | None,
        typer.Option(help="By default, the clip's own.", rich_help_panel=_VIDEO),
    ] = None,
    quality: Annotated[
        int | None,
        typer.Option(
            help="The encoder's CRF: lower is better. By default, 17.", rich_help_panel=_VIDEO
        ),
    ] = None,
    detect_every: options.DetectEvery = None,
    engine: Annotated[
        Literal["local", "ray"], typer.Option(help="What runs the workers.", rich_help_panel=_MANY)
    ] = "local",
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to join.", rich_help_panel=_MANY)
    ] = None,
    candidate_model: Annotated[
        Path | None,
        typer.Option(help="A model to try on some capture runs.", rich_help_panel=_MANY),
    ] = None,
    candidate_share: Annotated[
        float, typer.Option(help="The share of runs that it takes.", rich_help_panel=_MANY)
    ] = 0.05,
) -> None:
    """Find and destroy faces and plates in photos and videos, and change nothing else."""
    require_private(json, out)
    settings = read_settings(
        config,
        threshold=threshold,
        style=style,
        projection=projection,
        strip_metadata=strip_metadata or None,
        gate=gate,
        association={"enabled": association},
        video={"audio": audio, "codec": codec, "quality": quality, "detect_every": detect_every},
    )
    with progress_bar("Redacting") as progress:
        summary = blur_files(
            inputs,
            out,
            settings=settings,
            work=work,
            model=model,
            detections=detections,
            poses=poses,
            edits=edits,
            key_file=key_file,
            machines=Machines(workers, device, engine, address),
            rollout=Rollout(candidate_model, candidate_share) if candidate_model else None,
            progress=progress,
            overrides=Overrides(overwrite, forget_hides, allow_unplaced),
            prune=prune,
        )
    show_summary(summary, out)
    folder = WorkFolder.beside(parse_location(out), work)
    echo(f"Keep {folder} private: it points at what was hidden.")
    if json:
        write_json(json, summary.report)
    raise typer.Exit(0 if summary.ok else 1)


def show_summary(summary: Summary, out: object) -> None:
    """Print a job's failures, warnings and totals."""
    for failure in summary.failures:
        print_error(f"{failure.location}: {failure.cause}")
    for warning in summary.warnings:
        print_error(warning, "warning")
    report = summary.report
    unchanged = f" ({summary.unchanged:,} already up to date)" if summary.unchanged else ""
    echo(
        f"Published {plural(summary.published, 'file')} to {out}{unchanged};"
        f" {len(summary.failures):,} failed, {summary.skipped:,} skipped."
    )
    counts = " and ".join(plural(report[f"{kind.label}s"], kind.label) for kind in Kind)
    echo(f"Hid {counts}: {summary.blurred_share:.2%} of the area.")
    for reason, share in report["added_share"].items():
        name = "fallbacks (reprojected)" if reason == "reprojected" else reason
        regions = plural(report["regions"][reason], "region")
        echo(f"  {name}: {regions}, adding {share:.3%} of the area")
    if report["fallback_rate"] is not None:
        flagged = plural(report["flagged_places"], "place")
        echo(f"  fallback rate: {report['fallback_rate']:.0%}, with {flagged} flagged for review")
    if summary.over_budget:
        echo(
            f"More is blurred than `area_budget` allows in {plural(summary.over_budget, 'file')},"
            f" such as {report['over_budget']['first'][0]}. Look for false boxes with"
            " `streetveil review`."
        )
    if misses := report["gate"]["gate_misses"]:
        objects, views = plural(misses, "object"), plural(report["gate"]["audited"], "view")
        echo(f"Audits of the content filter found {objects} in {views} that it ruled out.")
    for note, count in report["notes"].items():
        echo(f"Note on {plural(count, 'file')}: {note}.")
