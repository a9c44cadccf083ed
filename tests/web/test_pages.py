"""The pages, in real Chromium."""

import json

from media.clips import frames_of, write_clip
from playwright.sync_api import expect
from support import box, coco, detail_left, needs, streetveil, texture
from web.browsing import drag, draw, on_screen, press, publish, settled, sign_in
from web.listeners import FACE, MARKUP, PLAIN, SIZES, WEAK, hide, key_of, listener, save

pytestmark = needs("chromium")
A, PANORAMA = "run/a.jpg", "pano.jpg"


def test_boxes_drawn_low_on_a_panorama_and_across_its_seam_are_destroyed(job, review, page):
    low, across = (700, 940, 120, 70), (1990, 480, 130, 90)
    sign_in(page, review, f"edit/{key_of(PANORAMA)}/0")
    draw(page, low)
    drag(page, (1900, 200), (900, 200), "right")
    draw(page, across)
    publish(page)
    assert job.is_hidden(PANORAMA, low)
    assert job.is_hidden(PANORAMA, (1990, 480, 58, 90))
    assert job.is_hidden(PANORAMA, (0, 480, 72, 90))
    assert not job.is_hidden(PANORAMA, (110, 480, 1800, 90))


def test_the_queue_leads_to_a_near_miss_and_regions_can_be_changed(job, review, page):
    sign_in(page, review)
    expect(page.locator("tbody tr").first).to_contain_text(A)
    expect(page.get_by_text(f"={MARKUP}.jpg")).to_be_visible()
    page.get_by_label("Your name").fill("Zoë")
    page.get_by_role("button", name="Review the riskiest").click()
    page.mouse.click(*on_screen(page, 220, 80))
    draw(page, (250, 180, 40, 40))
    page.keyboard.press("Control+z")
    draw(page, (100, 150, 30, 30))
    drag(page, (115, 165), (135, 175))
    drag(page, (150, 190), (168, 200))
    page.mouse.click(*on_screen(page, 60, 60))
    page.keyboard.press("Delete")

    save(review, A, hide((10, 190, 40, 40)))
    page.keyboard.press("Control+s")
    page.get_by_role("button", name="Load theirs, keep mine").click()
    expect(page.get_by_text("manual: 3")).to_be_visible()
    page.get_by_role("button", name="Done, next").click()
    expect(page.locator("aside h1")).not_to_have_text(A)
    places = (WEAK, PLAIN, (10, 190, 40, 40), FACE, (250, 180, 40, 40))
    assert [job.is_hidden(A, one) for one in places] == [True, True, True, False, False]
    assert "Zoë,unhide" in review.get("/api/exports/log.csv").text
    assert review.get("/api/queue").json()["reviewed"] == 1


@needs("ffmpeg")
def test_a_box_between_keyframes_is_destroyed_on_every_frame(job, page):
    clip = write_clip(job.root / "in/clip.mp4", [texture()] * 12)
    seen = [box("clip.mp4", FACE, score=0.9, frame=at) for at in (0, 1, 2, 5, 6)]
    coco(job.root / "found.json", SIZES | {"clip.mp4": (320, 240)}, seen)
    job.blur()
    with listener("review", job.out) as (_, review):
        sign_in(page, review, f"edit/{key_of('clip.mp4')}/0")
        settled(page)
        page.keyboard.press("g")
        expect(page.locator("output")).to_contain_text("Frame 3,")
        draw(page, PLAIN)
        for _ in range(5):
            page.keyboard.press("ArrowRight")
        expect(page.locator("output")).to_contain_text("Frame 8,")
        drag(page, (144, 180), (244, 130))
        publish(page)
    pairs = list(zip(frames_of(clip), frames_of(job.out / "clip.mp4"), strict=True))
    for at, pair in enumerate(pairs):
        step = min(max(at - 3, 0), 5)
        left = detail_left(*pair, (120 + 20 * step, 160 - 10 * step, 48, 40))
        assert left < 0.15 if 3 <= at <= 8 else left > 0.8


def test_an_appeal_from_the_public_page_to_its_rejection(job, public, review, page):
    page.goto(f"{public.base_url}/?picture={A}")
    draw(page, PLAIN)
    page.get_by_label("Anything we should know").fill(MARKUP)
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator("#receipt")).to_contain_text("The place is hidden.")
    assert job.is_hidden(A, PLAIN)

    sign_in(page, review, "appeals")
    expect(page.get_by_text(MARKUP)).to_be_visible()
    expect(page.locator("#waiting")).to_have_text("1")
    page.get_by_role("button", name="Restore it").click()
    expect(page.get_by_text("The request is rejected.")).to_be_visible()
    assert not job.is_hidden(A, PLAIN)


def test_an_audit_is_drawn_labelled_and_reported(job, review, page):
    sent = []
    page.on("response", lambda reply: "/next?" in reply.url and sent.append(reply))
    sign_in(page, review, "rounds")
    page.get_by_role("button", name="Draw a round").click()
    settled(page)
    (drawn,) = review.get("/api/rounds").json()
    for done in range(drawn["jobs"]):
        expect(page.locator("#state")).to_have_text(f"{done} of {drawn['jobs']}")
        settled(page)
        tile = sent[-1].json()["job"]
        if tile["blind"]:
            assert tile["proposals"] == tile["hints"] == []
            if tile["window"][:2] <= [0, 0]:
                draw(page, FACE)
        elif tile["name"] == A:
            draw(page, PLAIN)
            page.keyboard.press("r")
        page.get_by_role("button", name="Submit").click()
    expect(page.get_by_text("Round 1 is labelled.")).to_be_visible()
    assert sum(reply.json()["job"]["blind"] for reply in sent[:-1]) == 1
    page.get_by_role("link", name="Audit and labelling").click()
    expect(page.get_by_role("link", name="Report")).to_be_visible()
    page.goto(f"{review.base_url}/api/rounds/1/report")
    expect(page.get_by_text("The launch criteria are not met")).to_be_visible()

    streetveil("audit", "report", job.out, "--json", job.root / "audit.json", status=1)
    audit = json.loads((job.root / "audit.json").read_text())
    assert audit["about"]["Redacted by"].startswith("given detections, from 0.5 for faces")
    exposed = audit["exposed"]
    assert (exposed["objects"], exposed["events"]) == (5, 1)
    streetveil("dataset", "hard-positives", job.out, "-o", job.root / "hard")
    (missed,) = json.loads((job.root / "hard/labels.json").read_text())["annotations"]
    assert missed["attributes"] == {"reflection": True, "source": "drawn"}


def test_a_save_says_how_many_files_are_still_pending(job, review, page):
    # A file that is out of the folder cannot be repainted, so it stays pending.
    (job.out / "run/b.png").unlink()
    save(review, A, hide(PLAIN), scope="run")
    sign_in(page, review, f"edit/{key_of(A)}")
    drag(page, (250, 180), (290, 220))
    press(page, "Save")
    expect(page.get_by_text("Still pending: 1 file.")).to_be_visible()
