"""What the public's page sends and says, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect
from support import needs, put, record_of
from web.browsing import button, draw, on_screen, press, settled, touch
from web.listeners import FACE, PLAIN, WEAK, appeal, listener, rule, wait_until_fresh

from streetveil.pipeline.delivery import Delivery
from streetveil.workspace.appeals import read_appeals

pytestmark = needs("chromium")
A, B = "run/a.jpg", "run/b.png"
PIN, MIDDLE, NOTHING = "is filled in", "has no pin", "No position can be read"
LINKS = [
    ("52.37, 4.9", (52.37, 4.9), PIN),
    ("https://maps.app.goo.gl/Zx81", None, NOTHING),
    ("(\u221233.8568 151.2153)", (-33.8568, 151.2153), PIN),
    ("33°51'36.0\"S 70°30'00.0\"W", (-33.86, -70.5), PIN),
    ("52.37° N, 4.9° E", (52.37, 4.9), PIN),
    ("geo:52.37,4.9?z=19", (52.37, 4.9), PIN),
    ("https://google.com/maps/place/X/@1.5,2.5/data=!3d3.5!4d4.5!3d5.5!4d-6.5", (5.5, -6.5), PIN),
    ("https://google.com/maps/search/?api=1&query=52.37%2C4.9", (52.37, 4.9), PIN),
    ("https://google.com/maps/@52.37,4.9,17z", (52.37, 4.9), MIDDLE),
    ("https://openstreetmap.org/?mlat=52.37&mlon=4.9#map=19/1.5/2.5", (52.37, 4.9), PIN),
    ("https://openstreetmap.org/#map=19/52.37/-4.9", (52.37, -4.9), MIDDLE),
    ("https://maps.apple.com/place?coordinate=52.37,4.9", (52.37, 4.9), PIN),
    ("https://bing.com/maps?cp=52.37%7E4.9&lvl=19", (52.37, 4.9), MIDDLE),
    ("https://yandex.com/maps/?ll=4.9%2C52.37", None, NOTHING),
    ("151.2153, -33.8568", None, NOTHING),
    ("52,37 4,9", None, NOTHING),
    ("100% Main Street 12", None, NOTHING),
]  # fmt: skip


def stored(job):
    return read_appeals(Delivery.open(job.work).store)


def show(page, name):
    page.get_by_label("The picture's name").fill(name)
    press(page, "Show it")
    expect(button(page, "Show it")).to_be_enabled()


def send(page, xywh, outcome):
    page.locator(".viewer").scroll_into_view_if_needed()
    draw(page, xywh)
    press(page, "Send")
    expect(page.locator("#receipt")).to_contain_text(outcome)
    expect(button(page, "Send")).to_be_enabled()


def outcome_of(public, filed):
    return public.get(f"/api/tickets/{filed.json()['ticket']}").json()["outcome"]


def test_marking_again_inside_the_old_box_draws_a_new_one(job, public, open_window):
    page = open_window(phone=True)
    page.goto(f"{public.base_url}/?picture={A}")
    for tool, start, end in (
        ("Mark a place", (110, 100), (210, 200)),
        ("Mark again", (140, 130), (180, 170)),
    ):
        button(page, tool).tap()
        page.locator(".viewer").scroll_into_view_if_needed()
        touch(page, (on_screen(page, *start), on_screen(page, *end)))
    button(page, "Send").tap()
    expect(page.locator("#receipt")).to_contain_text("The place is hidden.")
    (region,) = (one for one in record_of(job.out, A)["regions"] if one["reason"] == "manual")
    assert region["rect"] == pytest.approx([140, 130, 180, 170], abs=3)


def test_only_the_latest_outcome_shows(public, page):
    page.goto(f"{public.base_url}/?picture={A}")
    receipt = page.locator("#receipt")
    send(page, PLAIN, "The place is hidden.")
    send(page, (20, 20, 250, 150), "Mark only what identifies you")
    expect(receipt).to_have_class("bad")
    expect(page.get_by_text("The place is hidden.")).to_have_count(0)

    page.get_by_text("Check on a request").click()
    press(page, "Check")
    expect(receipt).to_have_text("The place is hidden. A reviewer will check your request.")
    page.get_by_label("Your ticket").fill("mistyped")
    press(page, "Check")
    expect(receipt).to_have_text(re.compile("^No request has this ticket"))

    show(page, "none.jpg")
    expect(receipt).to_contain_text("No published picture")
    expect(page.locator(".viewer")).to_be_hidden()
    show(page, B)
    expect(receipt).to_be_empty()

    page.route("**/api/picture?*", lambda route: route.abort())
    draw(page, PLAIN)
    press(page, "Send")
    expect(page.locator(".viewer")).to_be_hidden()
    expect(receipt.locator("code")).to_be_visible()


def test_the_form_starts_afresh(job, public, page):
    page.goto(f"{public.base_url}/?picture={A}")
    too_much = page.get_by_label("It is hidden, but should not be")
    too_much.check()
    page.get_by_label("Anything we should know").fill("That is a poster.")
    send(page, FACE, "Nothing changes until then")
    expect(too_much).not_to_be_checked()
    too_much.check()
    show(page, B)
    send(page, PLAIN, "The place is hidden.")
    assert [(one.request.kind, one.request.message) for one in stored(job)] == [
        ("blur", "That is a poster."),
        ("hide", ""),
    ]


def test_a_request_sent_again_after_a_lost_reply_is_stored_once(job, page):
    def send_twice(route, name):
        page.route(route, lambda one: (one.fetch(), one.abort()), times=1)
        press(page, name)
        expect(page.locator("#receipt")).to_contain_text("does not answer")
        press(page, name)
        return page.locator("#receipt code").text_content()

    # The limit is reached by the second request, and must not refuse its repeat.
    with listener("appeals", job.out, "--per-client", 2) as (_, public):
        page.goto(f"{public.base_url}/?picture={A}")
        draw(page, PLAIN)
        tickets = [send_twice("**/api/appeals", "Send")]
        page.get_by_text("Hide a house").click()
        page.get_by_label("Paste the map link").fill("52.37, 4.9")
        tickets.append(send_twice("**/api/standing-requests", "Send the request"))
    assert [one.ticket for one in stored(job)] == tickets
    assert (stored(job)[1].place.latitude, stored(job)[1].place.longitude) == (52.37, 4.9)


def test_a_repeat_neither_overturns_a_ruling_nor_swallows_another_mark(job, public, review):
    same = {"request_id": "a-random-secret-of-the-test"}
    rule(review, appeal(public, A, PLAIN, **same), "rejected")
    assert appeal(public, A, PLAIN, **same).json()["outcome"] == "Your request was turned down."
    appeal(public, A, WEAK, **same)
    assert (job.is_hidden(A, PLAIN), job.is_hidden(A, WEAK)) == (False, True)


def test_it_works_with_site_data_blocked(job, public, page):
    page.add_init_script(
        """for (const name of ["localStorage", "sessionStorage", "indexedDB"]) {
          const get = () => { throw new DOMException("Access is denied.", "SecurityError"); };
          Object.defineProperty(window, name, { get });
        }"""
    )
    page.goto(f"{public.base_url}/?picture={A}")
    settled(page)
    send(page, PLAIN, "The place is hidden.")
    assert job.is_hidden(A, PLAIN)


def test_a_house_is_found_from_a_map_link(public, page):
    page.goto(f"{public.base_url}/")
    page.get_by_text("Hide a house").click()
    for pasted, position, hint in LINKS:
        page.get_by_label("Paste the map link").fill(pasted)
        expect(page.locator("#link-hint")).to_contain_text(hint)
        filled = [page.get_by_label(name).input_value() for name in ("Latitude", "Longitude")]
        assert filled == ([f"{value:.6f}" for value in position] if position else ["", ""]), pasted


def test_a_ticket_says_whether_a_house_is_hidden_yet(job, public, review, page):
    place = {"east_m": 20, "north_m": 0, "radius_m": 3}
    filed = public.post("/api/standing-requests", json={"place": place})
    rule(review, filed, "confirmed")
    page.goto(f"{public.base_url}/")
    page.get_by_text("Check on a request").click()
    page.get_by_label("Your ticket").fill(filed.json()["ticket"])
    press(page, "Check")
    expect(page.locator("#receipt")).to_contain_text("No published picture has been changed yet.")
    rows = "file,time_s,east_m,north_m,up_m,heading_deg\nin/pano.jpg,0,0,0,0,0"
    job.blur(poses=put(job.root / "p.csv", rows))
    press(page, "Check")
    expect(page.locator("#receipt")).to_contain_text("hidden in 1 published picture.")

    # This one is painted by the servers, without a job.
    second = public.post("/api/standing-requests", json={"place": place | {"east_m": -20}})
    rule(review, second, "confirmed")
    wait_until_fresh(review)
    assert "hidden in 1 published picture." in outcome_of(public, second)


def test_a_ticket_follows_the_published_picture(job, public, review):
    twins = [appeal(public, B, PLAIN) for _ in range(2)]
    assert all(outcome_of(public, one).startswith("The place is hidden.") for one in twins)
    complaint = appeal(public, A, FACE, kind="blur")
    rule(review, complaint, "confirmed")
    assert outcome_of(public, complaint) == "A reviewer has agreed. The place can be seen."
    appeal(public, A, [20, 20, 85, 90])
    assert outcome_of(public, complaint).endswith("The place is hidden at present.")
