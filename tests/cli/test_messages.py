"""What the commands tell a mapper."""

import re
import time

import typer
from support import box, coco, encoded, put, streetveil, texture
from typer.testing import CliRunner

from streetveil.cli import console
from streetveil.cli.main import build_app


def list_commands(command, *path):
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from list_commands(inner, *path, name)


def test_no_help_is_cut_off_at_80_columns_or_uses_our_own_jargon():
    app = build_app()
    for path in list_commands(typer.main.get_command(app)):
        text = CliRunner().invoke(app, [*path, "--help"], env={"COLUMNS": "80"}).output
        assert "Usage" in text
        assert (
            re.findall(r"…|\w\.\.\. *│|(?i:(?<![-\w])(?:published|gate|cells?|near miss)\b)", text)
            == []
        ), path


def test_skipped_files_and_the_one_with_most_hidden_are_named(tmp_path):
    sizes = dict.fromkeys(("a.jpg", "b.jpg", "c.jpg"), (320, 240))
    for name in sizes:
        put(tmp_path / "in" / name, encoded(texture()))
    put(tmp_path / "in/notes.txt", "hello")
    found = coco(
        tmp_path / "d.json",
        sizes,
        [box(name, (9, 9, side, side)) for name, side in zip(sizes, (30, 90, 50), strict=True)],
    )
    printed = streetveil(
        "blur", "in", "-o", "out", "--detections", found, "--workers", 1, cwd=tmp_path
    ).stdout
    assert "no picture or video: notes.txt." in printed
    assert "in 3 files, most of all in b.jpg" in printed


def test_redirected_output_gets_a_line_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(console, "_FIRST_LINE_S", 0.01)
    with console.progress_bar("Redacting") as progress:
        progress(1, 4)
        while "1 of" not in (printed := capsys.readouterr().out):
            time.sleep(0.01)
    assert re.search(r"Redacting: 1 of 4 files, about \d:\d\d:\d\d left", printed)
