"""Showing a report, and writing it where the user asked."""

from pathlib import Path
from typing import Any

from streetveil.cli.console import echo, print_error, show_table
from streetveil.files.documents import write_json
from streetveil.files.storage import parse_location
from streetveil.reports.document import Report


def show_report(
    report: Report, figures: dict[str, Any], json: Path | None, html: Path | None
) -> None:
    """Print a report's brief sections and its verdict, and write the JSON and HTML if wanted."""
    for section in report.sections:
        if section.brief:
            echo(f"== {section.heading}")
            for paragraph in section.text:
                echo(paragraph)
            if section.table:
                show_table(section.table.headings, section.table.rows)
            else:
                echo()
    echo(report.verdict)
    for warning in report.warnings:
        echo(f"Warning: {warning}")
    if json:
        write_json(json, figures)
    if html:
        with parse_location(html).stage() as path:
            path.touch(mode=0o600 if report.is_personal else 0o666)
            path.write_bytes(report.html())
        if report.is_personal:
            warning = "holds personal data: it shows faces or plates that were not redacted."
            print_error(f"{html} {warning}", "warning")
