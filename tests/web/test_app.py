"""The app: who may use it, what it finds, what it refuses, and a small job from start to end."""

import os
import re
import shlex
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
from media.cameras import with_camm
from media.clips import write_clip
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from playwright.sync_api import expect
from support import (
    detail_left,
    encoded,
    files_in,
    needs,
    pixels_of,
    put,
    record_of,
    streetveil,
    texture,
)
from web import apps
from web.browsing import button, press
from web.listeners import MARKUP

from streetveil.decide.edits import Edit
from streetveil.errors import UsageError
from streetveil.pipeline.delivery import Delivery
from streetveil.review.edit_sets import change_file_edits
from streetveil.web.app.jobs import survey
from streetveil.web.app.jobs.choices import Choices
from streetveil.web.app.jobs.job import JobList
from streetveil.web.app.jobs.tasks import Message, Task
from streetveil.web.app.jobs.uploads import list_services
from streetveil.web.app.wording import reword


def photo(size_wh=(320, 240), seed=0, north_s=None, model="Cam 1"):
    exif = Image.Exif()
    exif.update({Base.Make: "Acme", Base.Model: model})
    if north_s is not None:
        exif.get_ifd(IFD.GPSInfo).update(
            {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (50, 0, north_s)}
            | {GPS.GPSLongitudeRef: "E", GPS.GPSLongitude: (8, 0, 0)}
        )
    return encoded(texture(*size_wh, seed), exif=exif)


@contextmanager
def signed_in():
    with apps.running_app() as (_, link), httpx.Client(trust_env=False, timeout=120) as http:
        http.base_url = link.partition("/?")[0]
        assert http.get(link).status_code == 303
        yield http


def test_the_five_everyday_commands_come_first_in_the_help():
    names = re.findall(r"^│ ([a-z]+) ", streetveil("--help").stdout, re.MULTILINE)
    assert names[:5] == ["app", "blur", "review", "verify", "report"]


def test_an_address_opens_the_app_once_and_other_sites_and_users_stay_out(home):
    with signed_in() as http, httpx.Client(base_url=http.base_url, trust_env=False) as stranger:
        assert http.get("/api/jobs").json() == []
        assert http.get("/api/jobs", headers={"Host": "other.test"}).status_code == 403
        assert http.post("/api/quit", headers={"Origin": "http://other.test"}).status_code == 403
        for path in ("/", "/api/folders", "/?token=", "/?token=../lock"):
            assert stranger.get(path).status_code == 401
        assert (home / "app").stat().st_mode & 0o077 == 0

        printed = streetveil("app", "--no-browser").stdout
        assert "running already" in printed
        assert stranger.get(link := printed.split()[-1]).status_code == 303
        assert stranger.get("/api/jobs").is_success
        stranger.cookies.clear()
        assert stranger.get(link).status_code == 401


def test_folders_with_odd_names_are_browsed_and_bad_choices_are_refused(tmp_path, job):
    card = put(tmp_path / "cards" / os.fsdecode(b"card \xff ") / "a.jpg", photo()).parent
    put(card / "wide.jpg", photo((320, 100)))
    put(tmp_path / "cards/empty/notes.txt", "No pictures.")
    with signed_in() as http:
        folders = http.get("/api/folders", params={"text": f' "{card.parent}" '}).json()["folders"]
        assert [folder["name"] for folder in folders] == ["card ? ", "empty"]
        for text, cause in {
            "cards": "not the full path",
            tmp_path / "none": "no such folder",
            tmp_path / "cards/empty": "no photo or video",
        }.items():
            assert cause in http.post("/api/jobs", json={"text": str(text)}).json()["detail"]
        api = f"/jobs/{http.post('/api/jobs', json={'key': folders[0]['key']}).json()['id']}/api"

        for parent, cause in (
            ({"key": folders[0]["key"]}, "among the originals"),
            ({"text": str(job.out / "run")}, "belongs to another job"),
            ({"text": str(job.work)}, "belongs to another job"),
        ):
            assert cause in http.put(f"{api}/job/output", json=parent).json()["detail"]
        taken = put(tmp_path / f"{card.name} blurred/mine.txt", "Mine.").parent
        out = http.put(f"{api}/job/output", json={"text": str(tmp_path)}).json()["out"]
        assert out.endswith(" blurred 2")
        for choices in ({"hide": []}, {"nadir_deg": 20}, {"mask": [[0, 0, 0.5, 0.5]]}):
            assert http.put(f"{api}/job/choices", json=choices).status_code == 422
        assert http.put(f"{api}/finish/signature", json={"name": "First"}).status_code == 409
        card.rename(card.with_name("unplugged"))
        assert "Plug its card" in http.put(f"{api}/job/run").json()["detail"]
        assert http.delete(f"/api{api.removesuffix('/api')}").status_code == 204
        assert http.get(f"{api}/job").status_code == 404
    assert list(files_in(taken)) == ["mine.txt"]


def test_a_survey_counts_names_the_camera_and_traces_the_route(tmp_path, monkeypatch):
    for number in range(6):
        put(tmp_path / f"DCIM/100/{number}.JPG", photo((400, 200), north_s=number))
    put(tmp_path / "DCIM/flat.png", encoded(texture(), "PNG"))
    put(tmp_path / "DCIM/cut.jpeg", photo()[:30])
    put(tmp_path / "DCIM/100/._0.JPG", b"\0\x05\x16\x07")
    found = survey.survey_folder(tmp_path)
    assert found.counts == {"photo": 1, "panorama": 6, "clip": 0, "unreadable": 1, "other": 1}
    assert (found.cameras, found.placed, found.is_exact) == (["Acme Cam 1"], 6, True)
    assert found.route_m == pytest.approx(5 * 30.9, abs=1)
    assert not found.has_one_shape
    assert [sample.name[-5:] for sample in found.samples] == ["0.JPG", "5.JPG", "t.png"]
    assert found.needed_bytes > sum(map(len, files_in(tmp_path).values()))

    monkeypatch.setattr(survey, "_MAX_PROBES", 2)
    sampled = survey.survey_folder(tmp_path)
    assert (sampled.counts, sampled.is_exact) == (found.counts, False)
    monkeypatch.setattr(survey, "MAX_FILES", 8)
    with pytest.raises(UsageError, match="over 8 files"):
        survey.survey_folder(tmp_path)


def test_choices_are_remembered_for_one_camera_and_shape_alone(tmp_path):
    jobs, choices = JobList(), Choices(nadir_deg=30, style="solid")

    def create(name, *picture, **tags):
        return jobs.create(put(tmp_path / name / "a.jpg", photo(*picture, **tags)).parent)

    jobs.update(create("first", (400, 200)).id, choices=choices)
    assert create("second", (800, 400)).choices == choices
    assert create("flat").choices == create("other", (400, 200), model="B").choices == Choices()


def test_a_job_names_a_model_only_once_the_user_has_chosen_its_terms(tmp_path):
    job = JobList().create(put(tmp_path / "in/a.jpg", photo()).parent)
    assert job.model is None
    assert job.model_copy(update={"choices": Choices(commercial=True)}).model == "open"
    assert job.model_copy(update={"touched": ("commercial",)}).model == "standard"


def test_a_folders_name_stays_text_in_the_upload_commands(tmp_path):
    job = JobList().create(put(tmp_path / "in/a.jpg", photo()).parent)
    for service in list_services(job.model_copy(update={"out": "/a b/$(c)'d"})):
        assert shlex.split(service.command)[-1] == "/a b/$(c)'d"
        assert " '/a b/$(c)'" in service.command


def test_the_time_left_follows_the_pace_of_new_files():
    order = SimpleNamespace(job=SimpleNamespace(done=500, total=1000))
    steps = [(100 + 2 * at, 501 + at) for at in range(10)]
    task = SimpleNamespace(order=order, message=Message(done=510, total=1000), _steps=steps)
    assert Task.estimate_left_s(task, 1) == 980


def test_advice_about_commands_is_reworded():
    cause = "No space left. Free some space, then run the command again."
    assert reword(cause) == "No space left. Free some space, then run the job again."


@needs("chromium")
def test_a_mask_is_drawn_a_run_is_stopped_and_a_later_hide_voids_the_signature(tmp_path, page):
    card, name = tmp_path / MARKUP, "a.jpg"
    put(card / name, photo())
    with apps.running_app() as (_, link):
        page.goto(link)
        out = apps.choose(page, card, tmp_path)
        press(page, "Next: try it")
        press(page, "Solid")
        press(page, "Draw a mask")
        page.keyboard.press("b")
        page.keyboard.press("Shift+ArrowRight")
        apps.wait_for_trial(page)

        press(page, "Blur 1 file")
        press(page, "Stop")
        apps.heading(page, "Stopped")
        press(page, "Go on")
        apps.heading(page, "Blurring")
        address = page.url
        page.goto("about:blank")
        page.goto(address)
        apps.heading(page, "1 file blurred")
        before, after = pixels_of(card / name), pixels_of(out / name)
        assert detail_left(before, after, (145, 105, 30, 30)) < 0.1
        assert detail_left(before, after, (10, 10, 60, 60)) > 0.9

        page.get_by_role("link", name="Finish").click()
        apps.heading(page, "1 file passed the check")
        page.get_by_label("Name", exact=True).fill(MARKUP)
        press(page, "Sign and release")
        expect(page.get_by_text(f"Signed by {MARKUP}")).to_be_visible(timeout=apps.LONG_MS)
        (report,) = tmp_path.glob("*.signed-*.html")
        assert MARKUP not in (signed := report.read_text())

        delivery, edit = Delivery.open(out), Edit(action="hide", file=name, bbox=(10, 10, 60, 60))
        change_file_edits(delivery, delivery.record(name), "second", [edit])
        put(out / "sharp.jpg", photo())
        page.reload()
        apps.heading(page, "Do not upload yet")
        expect(page.locator(".causes td").first).to_have_text("sharp.jpg")
        expect(button(page, "Sign and release").or_(page.locator(".service"))).to_have_count(0)
        assert detail_left(before, pixels_of(out / name), edit.bbox) < 0.1
        assert report.read_text() == signed

        shutil.rmtree(f"{out}.work")
        page.get_by_role("link", name="Go to Run").click()
        expect(page.get_by_text("Plug its disk in, or go on")).to_be_visible()


@pytest.mark.slow
def test_a_clip_becomes_stills_for_commercial_use_that_are_checked_and_signed(tmp_path, page):
    clip = write_clip(tmp_path / "card/a.mp4", [texture(192, 128)] * 50, audio=False)
    with_camm(clip, is_full=True)
    with apps.running_app() as (_, link):
        page.goto(link)
        out = apps.choose(page, clip.parent, tmp_path)
        press(page, "Next: try it")
        page.get_by_label("This is for commercial use").check()
        page.get_by_label("Make photos for a map instead").check()
        page.get_by_label("Metres between photos").fill("8")
        page.keyboard.press("Tab")
        apps.wait_for_trial(page)
        press(page, "Blur 1 file")
        apps.heading(page, "3 files blurred")
        assert sorted(files_in(out)) == [f"a_mp4/a_{frame:06}.jpg" for frame in (0, 22, 44)]
        assert record_of(out, "a_mp4/a_000022.jpg")["model"]["name"] == "streetveil-open"
        press(page, "Next: check")
        page.get_by_role("link", name="Files", exact=True).click()
        expect(page.get_by_text("a_000022.jpg").first).to_be_visible(timeout=apps.LONG_MS)
        page.get_by_role("link", name="Finish").click()
        apps.heading(page, "3 files passed the check")
        page.get_by_label("Name", exact=True).fill("Ana")
        press(page, "Sign and release")
        expect(page.get_by_text("Signed by Ana")).to_be_visible(timeout=apps.LONG_MS)
        expect(page.get_by_text("the clips stay behind")).to_have_count(0)
