"""Real Chromium, and what the tests do with it."""

from playwright.sync_api import expect
from web.listeners import TOKEN

expect.set_options(timeout=60_000)


def sign_in(page, http, place="queue"):
    page.goto(f"{http.base_url}/?token={TOKEN}")
    assert TOKEN not in page.url
    page.goto(f"{http.base_url}/#{place}")


def settled(page):
    page.wait_for_selector(".viewer[aria-busy=false] canvas[data-view]")


def on_screen(page, x, y):
    settled(page)
    canvas = page.locator(".viewer canvas")
    left, top, zoom = map(float, canvas.get_attribute("data-view").split(","))
    corner = canvas.bounding_box()
    return corner["x"] + (x - left) * zoom, corner["y"] + (y - top) * zoom


def drag(page, start, end, button="left"):
    """Between two points of the picture."""
    start, end = on_screen(page, *start), on_screen(page, *end)
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=3)
    page.mouse.up(button=button)
