"""`streetveil plan`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, plural, show_table
from streetveil.files.documents import write_json
from streetveil.reports.fleet import PANORAMA, Hardware, Workload, plan_fleet, read_workload


def plan(
    pictures: Annotated[float, typer.Option(help="How many the fleet has, such as 2e9.")],
    sample: Annotated[
        Path | None, typer.Argument(metavar="[SAMPLE]", help="A job's work folder or report.")
    ] = None,
    days: Annotated[float, typer.Option(help="The deadline.")] = 30,
    decode_s: Annotated[float | None, typer.Option(help="CPU seconds to decode one.")] = None,
    tflop: Annotated[float, typer.Option(help="To search one on a GPU, in place of a CPU.")] = 0,
    megabytes: Annotated[float | None, typer.Option(help="The size of one, each way.")] = None,
    cores: Annotated[float, typer.Option(help="Of one machine.")] = Hardware.cores,
    gpus: Annotated[float, typer.Option(help="Of one machine, for --tflop.")] = Hardware.gpus,
    link_gb_s: Annotated[
        float, typer.Option(help="One machine's link to the store, each way.")
    ] = Hardware.link_gb_s,
    gpu_tflop_s: Annotated[
        float, typer.Option(help="What one GPU sustains.")
    ] = Hardware.gpu_tflop_s,
    core_price: Annotated[float, typer.Option(help="Dollars an hour.")] = Hardware.core_price,
    gpu_price: Annotated[float, typer.Option(help="Dollars an hour.")] = Hardware.gpu_price,
    json: options.Json = None,
) -> None:
    """Work out the cost, machines and I/O for a fleet, from a sample job or from figures.

    With neither, it plans for panoramas of 88 MP, at the times that we measured.
    """
    uses_our_times = sample is None and decode_s is None and not tflop
    if uses_our_times:
        workload = PANORAMA
    else:
        workload = replace(read_workload(sample) if sample else Workload(), tflop=tflop)
    if decode_s is not None:
        workload = replace(workload, cpu_s_by_stage={**workload.cpu_s_by_stage, "decode": decode_s})
    if megabytes is not None:
        workload = replace(workload, read_bytes=megabytes * 1e6, written_bytes=megabytes * 1e6)
    hardware = Hardware(cores, gpus if tflop else 1, link_gb_s, gpu_tflop_s, core_price, gpu_price)
    result = plan_fleet(workload, pictures, days, hardware)
    if uses_our_times:
        echo("These are our times for panoramas of 88 MP. Give a sample job to use your own.")
    rows = [[row.stage, row.on, f"{row.hours:,.1f}", f"${row.cost:,.2f}"] for row in result.stages]
    total = ["all", "", "", f"${result.cost:,.2f}"]
    show_table(["Stage", "On", "Core or GPU hours", "Cost"], [*rows, total])
    echo(f"Sustained I/O: {result.read_gb_s:.3g} GB/s in, {result.written_gb_s:.3g} GB/s out.")
    needs = ", ".join(f"{count:,.1f} for {name}" for name, count in result.machines_for.items())
    echo(f"Machines for a {days:g}-day deadline: {needs}.")
    echo(
        f"The bottleneck is {result.bottleneck}: {plural(result.machines, 'machine')},"
        f" {plural(math.ceil(result.machine_hours), 'machine-hour')}."
        " Storage and transfer are not priced."
    )
    if json:
        write_json(json, result.report)
