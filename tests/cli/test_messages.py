"""What the commands tell a mapper."""

import re
import time

import typer
from media.clips import write_clip
from support import box, coco, encoded, needs, put, streetveil, texture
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


@needs("ffmpeg")
def test_redirected_output_tells_how_far_a_clip_is(tmp_path, monkeypatch):
    for name in ("_FIRST_LINE_S", "_LINE_EVERY_S"):
        monkeypatch.setattr(console, name, 0.005)
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "in/drive.mp4", [texture()] * 90)
    coco(
        tmp_path / "d.json", {"drive.mp4": (320, 240)}, [box("drive.mp4", (9, 9, 40, 40), frame=0)]
    )
    done = CliRunner().invoke(build_app(), "blur in -o out --detections d.json --workers 1")
    line = r"Redacting: drive.mp4: \d+ of 90 frames (\w+), about \d:\d\d:\d\d left in this step\."
    assert done.exit_code == 0
    assert set(re.findall(line, done.stdout)) == {"searched", "written", "checked"}
    assert "of 90 frames checked" in CliRunner().invoke(build_app(), "verify in out").stdout
