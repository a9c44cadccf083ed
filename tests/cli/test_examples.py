import re
import sys

import pytest
from PIL import Image
from support import ROOT, needs, needs_shared, tool

from examples import doc_pictures


@needs_shared
@pytest.mark.slow
def test_the_loop_runs_from_split_to_gate(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    printed = tool(sys.executable, "-m", "examples.loop", tmp_path / "loop", 9, 12, 320).decode()
    rows = re.findall(r"\| test-\w+ \| (\w+) \| (\d+) \| (\d+) \|", printed)
    misses = {
        name: sum(int(faces) * int(rate) for model, faces, rate in rows if model == name)
        for name in ("shipped", "tuned")
    }
    # Ten steps teach too little to promise fewer misses. The manual has the full run's figures.
    assert len(rows) == 4
    assert 0 < misses["tuned"] != misses["shipped"]
    assert re.search(r"True misses a tile: [\d.]+ mined, [\d.]+ at random", printed)


@needs("chromium")
@pytest.mark.slow
def test_the_manuals_pictures_can_be_made_again(tmp_path):
    doc_pictures.main(tmp_path)
    for kept in doc_pictures.IMAGES.iterdir():
        assert Image.open(tmp_path / kept.name).size == Image.open(kept).size
