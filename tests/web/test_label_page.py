"""Labelling tiles for hours, in real Chromium."""

from playwright.sync_api import expect
from support import needs
from web.browsing import button, draw, press, sign_in
from web.listeners import read_log

from streetveil.pipeline.delivery import Delivery
from streetveil.workspace.rounds import read_entries

pytestmark = needs("chromium")


def test_classes_double_clicks_going_back_and_skipping(job, review, page):
    review.post("/api/rounds", json={"purpose": "audit", "tiles": 200})
    replies = []
    page.on("response", lambda reply: "/next?" in reply.url and replies.append(reply))
    submit = page.get_by_role("button", name="Submit")

    def tile():
        expect(submit).to_be_enabled()
        return replies[-1].json()["job"]

    def drawn_classes():
        (entry,) = (
            one for one in read_entries(Delivery.open(job.out).store, 1) if one.id == first["id"]
        )
        return [label.label for label in entry.assisted if label.source == "drawn"]

    sign_in(page, review, "label/1")
    skipped = set()
    while tile()["blind"] or not skipped:
        skipped.add(tile()["id"])
        with page.expect_response("**/next?*"):
            press(page, "Skip")
    first = tile()
    assert first["id"] not in skipped
    x, y = first["window"][:2]
    draw(page, (x + 110, y + 150, 40, 40))
    page.keyboard.press("p")
    draw(page, (x + 180, y + 150, 40, 40))
    place = submit.bounding_box()
    page.mouse.move(place["x"] + place["width"] - 9, place["y"] + 9)
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator("#state")).to_contain_text("1 of")
        tile()
    assert (review.get("/api/rounds").json()[0]["done"], drawn_classes()) == (1, ["face", "plate"])

    press(page, "Back")
    expect(page.get_by_text("You have labelled this tile.")).to_be_visible()
    page.keyboard.press("[")
    page.get_by_label("Its class").select_option("face")
    with page.expect_response("**/next?*"):
        submit.click()
    expect(button(page, "Back")).to_be_enabled()
    assert (drawn_classes(), read_log(review)[-1]["event"]) == (["face", "face"], "relabel")
    late = {"blind": False, "labels": [], "correct": True}
    reply = review.put(f"/api/tiles/{first['id']}", json=late, headers={"X-Reviewer": "other"})
    assert reply.status_code == 409


def test_a_mistyped_round_is_explained_in_plain_words(review, page):
    sign_in(page, review, "label/one")
    expect(page.get_by_text("There is no such page. Check its address.")).to_be_visible()
