"""What the pages do when answers come late, in real Chromium."""

import pytest
from media.clips import write_clip
from playwright.sync_api import expect
from support import box, needs, texture
from web.browsing import button, draw, hold, open_editor, press, publish, sign_in, wait_for_requests
from web.listeners import FACE, PLAIN, key_of, listener, read_log

pytestmark = needs("chromium")


def answer_last_first(page, held):
    for route in reversed(held):
        with page.expect_request_finished(lambda request, route=route: request == route.request):
            route.continue_()
    page.evaluate("() => new Promise((done) => setTimeout(done, 100))")


@pytest.fixture
def clip_page(job, page):
    write_clip(job.root / "in/clip.mp4", [texture()] * 12)
    job.detect(box("clip.mp4", FACE, score=0.9, frame=0), sizes={"clip.mp4": (320, 240)})
    with listener("review", job.out) as (_, review):
        open_editor(page, review, "clip.mp4")
        yield page


@needs("ffmpeg")
def test_no_step_is_lost_when_the_editor_is_redrawn_while_a_frame_loads(clip_page):
    held = hold(clip_page, "**/marks/*")
    for key in ("ArrowRight", "ArrowRight", "h", "ArrowRight"):
        clip_page.keyboard.press(key)
    expect(clip_page.get_by_label("Frame", exact=True)).to_have_value("3")
    expect(clip_page.locator("output")).to_contain_text("Frame 0,")
    wait_for_requests(clip_page, held, 3)
    answer_last_first(clip_page, held)
    expect(clip_page.locator("output")).to_contain_text("Frame 3,")


@needs("ffmpeg")
def test_a_save_does_not_take_back_a_step(clip_page):
    draw(clip_page, PLAIN)
    held = hold(clip_page, "**/marks/*")
    clip_page.keyboard.press("ArrowRight")
    clip_page.keyboard.press("Control+s")
    wait_for_requests(clip_page, held, 2)
    answer_last_first(clip_page, held)
    expect(clip_page.locator("#state")).to_have_text("Saved")
    expect(clip_page.locator("output")).to_contain_text("Frame 1,")


@needs("ffmpeg")
def test_after_a_frame_fails_to_load_steps_go_on_from_the_one_shown(clip_page):
    clip_page.route("**/marks/*", lambda route: route.abort(), times=1)
    clip_page.keyboard.press("Shift+ArrowRight")
    expect(clip_page.get_by_text("The server does not answer.")).to_be_visible()
    clip_page.keyboard.press("ArrowRight")
    expect(clip_page.locator("output")).to_contain_text("Frame 1,")


def test_the_crops_are_those_of_the_run_that_was_chosen_last(job, review, page):
    job.detect(box("run/a.jpg", FACE, score=0.9), box("pano.jpg", FACE, score=0.9))
    sign_in(page, review, "crops")
    expect(page.locator(".crops li")).to_have_count(2)
    held = hold(page, "**/api/crops?*")
    page.get_by_label("Run").select_option(label="All runs")
    page.get_by_label("Run").select_option(label="run (2 files)")
    wait_for_requests(page, held, 2)
    answer_last_first(page, held)
    expect(page.locator(".crops li")).to_have_count(1)


def test_a_name_typed_while_the_page_loads_reaches_the_log(job, review, page):
    held = hold(page, "**/api/classes")
    sign_in(page, review, f"edit/{key_of('run/a.jpg')}/0")
    page.get_by_label("Your name").fill("Early")
    wait_for_requests(page, held, 1)
    answer_last_first(page, held)
    draw(page, PLAIN)
    page.locator(".viewer canvas").focus()
    publish(page)
    assert {entry["reviewer"] for entry in read_log(review)} == {"Early"}


def test_a_request_cannot_be_sent_into_the_address_while_the_page_loads(public, page):
    held = hold(page, "**/public.js")
    page.goto(f"{public.base_url}/", wait_until="commit")
    page.get_by_text("Hide a house").click()
    page.get_by_label("Latitude").fill("52.37")
    page.get_by_label("Longitude").fill("4.9")
    page.keyboard.press("Enter")
    wait_for_requests(page, held, 1)
    expect(button(page, "Send the request")).to_be_disabled()
    answer_last_first(page, held)
    press(page, "Send the request")
    expect(page.locator("#receipt code")).to_be_visible()
    assert "52.37" not in page.url
