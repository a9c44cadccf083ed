import json
from pathlib import Path

import pytest
from support import streetveil

from streetveil import demo
from streetveil.reports.fleet import PANORAMA

FLEET = ("--pictures", "2e9", "--days", 30)


def test_the_worked_figures(tmp_path):
    given = ("--tflop", 20.5, "--decode-s", 0.74, "--megabytes", 18)
    shown = streetveil("plan", *FLEET, *given, "--json", tmp_path / "p.json").stdout
    plan = json.loads((tmp_path / "p.json").read_text())
    costs = {one["stage"]: one["cost"] for one in plan["stages"]}
    assert costs == pytest.approx({"detect": 95_000, "decode": 14_400}, rel=2e-3)
    assert (plan["read_gb_s"], plan["written_gb_s"]) == pytest.approx((13.9, 13.9), abs=0.02)
    assert "The bottleneck is GPU: 53 machines" in shown
    assert "88 MP" not in shown
    assert "is I/O" in streetveil("plan", *FLEET, *given, "--link-gb-s", 0.1).stdout


def test_a_sample_job_is_scaled_unless_it_reused_work(tmp_path):
    photo, work = demo.write_demo(tmp_path / "in"), tmp_path / "out.work"
    streetveil("blur", photo, "-o", tmp_path / "out")
    streetveil("plan", work, "--pictures", 3600, "--json", tmp_path / "p.json")
    hours = {
        s["stage"]: s["hours"] for s in json.loads((tmp_path / "p.json").read_text())["stages"]
    }
    assert hours == pytest.approx(json.loads((work / "report.json").read_text())["cpu_s_by_stage"])
    streetveil("blur", photo, "-o", tmp_path / "out")
    assert "reused earlier work" in streetveil("plan", work, *FLEET, status=1).stderr


def test_the_default_is_the_measured_panorama(tmp_path):
    shown = streetveil("plan", *FLEET, "--megabytes", 18, "--json", tmp_path / "p.json").stdout
    plan = json.loads((tmp_path / "p.json").read_text())
    assert "panoramas of 88 MP" in shown
    assert plan["read_gb_s"] == pytest.approx(13.9, abs=0.02)
    docs = Path(__file__).parents[2] / "docs"
    assert (
        f"| The search | {PANORAMA.cpu_s_by_stage['detect']} |" in (docs / "speed.md").read_text()
    )
    example = (docs / "fleets.md").read_text()
    assert f"${round(plan['cost'], -3):,.0f}" in example
    assert f"{plan['machines']} machines" in example


@pytest.mark.parametrize(
    "wrong",
    [("--decode-s", 0), ("--megabytes", -1), ("--tflop", -1), ("--tflop", 1, "--cores", "nan")],
)
def test_figures_that_make_no_plan_are_refused(wrong):
    streetveil("plan", *FLEET, *wrong, status=2)
