"""Appeals as the public files them and as reviewers decide them, in real Chromium."""

import pytest
from media.clips import frames_of, write_clip
from playwright.sync_api import expect
from support import box, coco, detail_left, encoded, files_in, needs, put, record_of, texture
from web.browsing import (
    button,
    drag,
    draw,
    hold,
    on_screen,
    press,
    settled,
    sign_in,
    touch,
    wait_for_requests,
)
from web.listeners import FACE, PLAIN, SIZES, WEAK, appeal, listener, read_log, rule

pytestmark = needs("chromium")
A, B = "run/a.jpg", "run/b.png"


def statuses(review):
    return sorted(one["status"] for one in review.get("/api/appeals").json())


def contrast_on_screen(page, xywh):
    """The mean step between neighbouring pixels of the picture, along a box's middle row."""
    settled(page)
    return page.locator(".viewer canvas").evaluate(
        """(canvas, [x, y, width, height]) => {
          const [left, top, zoom] = canvas.dataset.view.split(",").map(Number);
          const [pen, row] = [canvas.getContext("2d"), (y + height / 2 - top) * zoom];
          const level = (at) => pen.getImageData((x + at - left) * zoom, row, 1, 1).data[1];
          let sum = 0;
          for (let at = 1; at < width; at++) sum += Math.abs(level(at) - level(at - 1));
          return sum / width;
        }""",
        xywh,
    )


@pytest.mark.parametrize("marked", [(130, 170, 12, 12), (20, 20, 200, 200)])
def test_the_reviewer_picks_what_a_complaint_of_blur_restores(
    job, public, review, open_window, marked
):
    job.detect(box(A, FACE, score=0.9), box(A, PLAIN, "plate", score=0.6))
    visitor, page = open_window(), open_window()
    visitor.goto(f"{public.base_url}/?picture={A}")
    draw(visitor, marked)
    visitor.get_by_label("It is hidden, but should not be").check()
    press(visitor, "Send")
    expect(visitor.locator("#receipt")).to_contain_text("A reviewer will look")

    sign_in(page, review, "appeals")
    expect(button(page, "Leave it hidden")).to_be_enabled()
    expect(button(page, "Restore those picked")).to_be_disabled()
    expect(page.get_by_role("checkbox")).to_have_count(1 + (marked[2] > 100))
    press(page, "Fit the whole picture")
    sharp = {place: contrast_on_screen(page, place) for place in (PLAIN, FACE)}
    page.get_by_label("plate 0.60").check()
    assert contrast_on_screen(page, PLAIN) == pytest.approx(sharp[PLAIN])
    assert contrast_on_screen(page, FACE) < 0.7 * sharp[FACE]
    press(page, "Restore those picked")
    expect(page.get_by_text("The request is confirmed.")).to_be_visible()
    assert (job.is_hidden(A, PLAIN), job.is_hidden(A, FACE)) == (False, True)
    (unhidden,) = (one for one in read_log(review) if one["event"] == "unhide")
    assert unhidden["ticket"] == visitor.locator("#receipt code").text_content()
    press(page, "Leave it hidden")
    expect(page.get_by_text("The request is rejected.")).to_be_visible()
    assert job.is_hidden(A, PLAIN)


def test_the_reviewer_sees_what_a_house_would_take_and_moves_it(job, public, review, page):
    names = [f"street/{at}.jpg" for at in range(3)]
    for name in names:
        put(job.root / "in" / name, encoded(texture(1024, 512)))
    coco(job.root / "found.json", SIZES | dict.fromkeys(names, (1024, 512)))
    rows = [f"in/{name},{at},{52.37 + at * 5e-5},4.9,0" for at, name in enumerate(names)]
    poses = put(
        job.root / "p.csv", "\n".join(["file,time_s,latitude,longitude,heading_deg", *rows])
    )
    job.blur(poses=poses)
    page.goto(f"{public.base_url}/")
    page.get_by_text("Hide a house").click()
    page.get_by_label("Latitude").fill("52.37005")
    page.get_by_label("Longitude").fill("4.90005")
    press(page, "Send the request")
    expect(page.locator("#receipt code")).to_be_visible()

    sign_in(page, review, "appeals")
    expect(page.locator("#effect")).to_contain_text("2 photos would lose over half")
    expect(page.locator("#effect")).to_contain_text("4 files without a pose")
    expect(page.locator("circle.most")).to_have_count(2)
    plot = page.locator("figure svg")
    size = plot.bounding_box()
    held = hold(page, "**/reach?*", times=1)
    plot.click(position={"x": size["width"] * 0.6, "y": size["height"] / 2})
    expect(page.get_by_label("Move east")).not_to_have_value("0")
    # The answer comes between the click on a field and the typing.
    page.get_by_label("Radius").click(click_count=3, position={"x": 12, "y": 12})
    expect(button(page, "Confirm")).to_be_disabled()
    wait_for_requests(page, held, 1)
    held[0].continue_()
    expect(button(page, "Confirm")).to_be_enabled()
    page.keyboard.type("4.5", delay=100)
    expect(page.get_by_text("4.5 m around 52.3700")).to_be_visible()
    expect(page.locator("circle.most")).to_have_count(0)
    expect(button(page, "Confirm")).to_be_enabled()
    shown = [
        float(text.partition("%")[0]) for text in page.locator(".crops span").all_text_contents()
    ]
    press(page, "Confirm")
    expect(page.get_by_text("when you run streetveil blur again")).to_be_visible()
    job.blur(poses=poses)
    taken = sorted(
        (100 * record_of(job.out, name)["blurred_share"] for name in names), reverse=True
    )
    assert taken == pytest.approx(shown, abs=0.1)
    assert 0 < min(taken) <= max(taken) < 10


def test_on_a_phone_swipes_and_pinches_leave_the_mark_and_it_can_be_adjusted(
    job, public, open_window
):
    page = open_window(phone=True)
    page.goto(f"{public.base_url}/?picture={A}")

    def swipe(start, end):
        touch(page, (on_screen(page, *start), on_screen(page, *end)))

    def zoom():
        settled(page)
        return float(page.locator(".viewer canvas").get_attribute("data-view").split(",")[2])

    button(page, "Mark a place").tap()
    page.locator(".viewer").scroll_into_view_if_needed()
    swipe((120, 160), (150, 185))
    scrolled = page.evaluate("scrollY")
    swipe((250, 120), (250, 20))
    assert page.evaluate("scrollY") > scrolled
    page.locator(".viewer").scroll_into_view_if_needed()
    before, (x, y) = zoom(), on_screen(page, 135, 172)
    touch(page, ((x - 60, y), (x - 100, y)), ((x + 60, y), (x + 100, y)))
    assert zoom() > 1.4 * before
    swipe((200, 120), (190, 110))
    swipe((150, 185), (168, 200))
    button(page, "Send").tap()
    expect(page.locator("#receipt")).to_contain_text("The place is hidden.")
    (region,) = (one for one in record_of(job.out, A)["regions"] if one["reason"] == "manual")
    assert region["rect"] == pytest.approx([120, 160, 168, 200], abs=3)


def test_a_double_click_makes_one_ruling(job, public, review, page):
    for name in (A, B):
        appeal(public, name, PLAIN)
    sign_in(page, review, "appeals")
    restore = button(page, "Restore it")
    expect(restore).to_be_enabled()
    place = restore.bounding_box()
    page.mouse.move(place["x"] + 9, place["y"] + 9)
    # The second click comes as late as it can: when the next appeal is ready.
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator(".list [aria-pressed=true]")).to_contain_text(B)
        expect(restore).to_be_enabled()
    assert (statuses(review), job.is_hidden(B, PLAIN)) == (["open", "rejected"], True)


@needs("ffmpeg")
def test_an_appeal_on_a_video_leads_the_reviewer_to_its_frame(job, open_window):
    clip = write_clip(job.root / "in/clip.mp4", [texture()] * 12)
    job.detect(
        *(box("clip.mp4", WEAK, score=0.9, frame=at) for at in (9, 10, 11)),
        sizes={"clip.mp4": (320, 240)},
    )
    visitor, page = open_window(), open_window()
    with listener("appeals", job.out) as (_, public), listener("review", job.out) as (_, review):
        visitor.goto(f"{public.base_url}/?picture=clip.mp4")
        visitor.get_by_role("slider").fill("7")
        draw(visitor, PLAIN)
        press(visitor, "Send")
        expect(visitor.locator("#receipt")).to_contain_text("The place is hidden.")
        appeal(public, "clip.mp4", WEAK, kind="blur", frame=11)

        with page.expect_request("**/original/7/**"):
            sign_in(page, review, "appeals")
        page.get_by_role("link", name="Open in the editor").click()
        expect(page.locator("output")).to_contain_text("Frame 7,")
        page.get_by_role("link", name="Appeals").click()
        press(page, "Keep it hidden")
        expect(page.get_by_text("Marked on frame 11")).to_be_visible()
        page.get_by_role("checkbox").check()
        press(page, "Restore those picked")
        expect(button(page, "Restore it").or_(button(page, "Leave it hidden"))).to_be_enabled()
        assert statuses(review) == ["confirmed", "confirmed"]
    for pair in zip(frames_of(clip), frames_of(job.out / "clip.mp4"), strict=True):
        assert detail_left(*pair, PLAIN) < 0.15 < 0.8 < detail_left(*pair, WEAK)


def test_a_complaint_about_a_place_that_is_sharp_already_is_closed_as_done(
    job, public, review, page
):
    hidden = appeal(public, B, PLAIN)
    first, second = (appeal(public, A, FACE, kind="blur") for _ in range(2))
    third = appeal(public, B, PLAIN, kind="blur")
    for too_early in (second, third):
        assert rule(review, too_early, "confirmed", restore=[]).status_code == 422
    rule(review, first, "confirmed")
    rule(review, hidden, "rejected")
    before = files_in(job.out)
    sign_in(page, review, "appeals")
    for note in ("is sharp already", "No region is hidden under the mark"):
        expect(page.get_by_text(note)).to_be_visible()
        press(page, "Close as done")
    expect(page.locator("#waiting")).to_be_empty()
    assert (statuses(review), files_in(job.out)) == (["confirmed"] * 3 + ["rejected"], before)


def test_appeals_appear_as_they_arrive_and_leave_the_open_one_alone(public, review, page):
    page.clock.install()
    sign_in(page, review, "appeals")
    expect(page.get_by_text("Nobody has appealed")).to_be_visible()
    appeal(public, A, PLAIN)
    page.clock.fast_forward("00:20")
    page.get_by_label("What is there").select_option("face")
    appeal(public, B, PLAIN)
    page.clock.fast_forward("00:20")
    expect(page.locator(".list button")).to_have_count(2)
    expect(page.locator(".list [aria-pressed=true]")).to_contain_text(A)
    expect(page.get_by_label("What is there")).to_have_value("face")


def test_a_confirmed_miss_shows_its_class_and_box_and_can_be_corrected(job, public, review, page):
    filed = appeal(public, A, [150, 120, 20, 20])
    rule(review, filed, "confirmed", label="face", object_box=WEAK)
    sign_in(page, review, "appeals")
    expect(page.get_by_label("What is there")).to_have_value("face")
    expect(button(page, "Save the correction")).to_have_count(0)
    page.get_by_label("What is there").select_option("plate")
    press(page, "Fit the whole picture")
    # A drag inside the outline moves it, which shows that it is there.
    drag(page, (220, 84), (220, 194))
    press(page, "Save the correction")
    expect(page.get_by_text("The request is confirmed.")).to_be_visible()
    moved = (200, 170, 40, 48)
    assert (job.is_hidden(A, WEAK), job.is_hidden(A, moved)) == (False, True)
    assert [one["label"] for one in review.get("/api/appeals").json()] == ["plate"]
    assert [one["event"] for one in read_log(review)] == ["ruling", "unhide"]

    job.enlarge(A)
    shown = review.get(f"/api/appeals/{filed.json()['ticket']}/regions").json()
    assert shown["outline"] == pytest.approx([2 * value for value in moved], abs=4)
    rule(review, filed, "confirmed", was="confirmed", label="plate")
    (left,) = record_of(job.out, A)["regions"]
    assert left["rect"] == [300, 240, 340, 280]
