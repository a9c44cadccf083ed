"""Labelling tiles for hours, in real Chromium."""

from playwright.sync_api import expect
from support import needs, streetveil
from web.browsing import button, draw, press, sign_in
from web.listeners import FACE, PLAIN, read_log, save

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


def label_all_but(review, name):
    """Draw a census, and label all but the assisted pass of one file. Returns its tile."""
    review.post("/api/rounds", json={"purpose": "audit", "tiles": 200})
    skipped = []
    while (tile := review.get("/api/rounds/1/next", params={"skipped": skipped}).json()["job"])[
        "id"
    ] not in skipped:
        if tile["name"] == name and not tile["blind"]:
            skipped.append(tile["id"])
        else:
            review.put(f"/api/tiles/{tile['id']}", json={"blind": tile["blind"], "labels": []})
    return tile


def test_a_pruned_files_tile_is_dropped_and_the_round_ends(job, review, page):
    label_all_but(review, "run/b.png")
    (job.root / "in/run/b.png").unlink()
    job.blur(prune=True)
    sign_in(page, review, "label/1")
    expect(page.get_by_text("Some of its tiles were dropped")).to_be_visible()
    sign_in(page, review, "rounds")
    expect(page.get_by_text("and 1 dropped with their files")).to_be_visible()
    expect(page.get_by_role("link", name="Label", exact=True)).to_have_count(0)
    printed = streetveil("audit", "report", job.out, status=1).stdout
    assert ("tiles were dropped" in printed, "are not labelled" in printed) == (True, False)
    assert "Wrote 0 tiles" in streetveil("dataset", "tiles", job.out, "-o", job.root / "t").stdout
    streetveil("dataset", "export", job.out, "--round", 1, "-o", job.root / "set")


def test_the_published_file_follows_a_correction_and_the_labeller_is_told(job, review, page):
    name, told = "run/b.png", page.locator(".toast")
    label_all_but(review, name)
    save(review, name, {"action": "remove", "bbox": FACE})
    sign_in(page, review, "label/1")
    draw(page, PLAIN)
    press_submit = page.get_by_role("button", name="Submit").click
    press_submit()
    expect(told).to_contain_text("had left sharp, and that are hidden again: 1. Blurs added")
    assert (job.is_hidden(name, FACE), job.is_hidden(name, PLAIN)) == (True, True)

    expect(page.get_by_text("Round 1 is labelled.")).to_be_visible()
    press(page, "Back")
    page.keyboard.press("[")
    press(page, "Delete")
    press_submit()
    expect(told).to_have_text(f"{name}: Blurs removed with your earlier labels: 1.")
    assert (job.is_hidden(name, FACE), job.is_hidden(name, PLAIN)) == (True, False)
