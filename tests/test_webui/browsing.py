"""Serving a collection with the real command, and driving its page with a mouse."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(collection, *flags):
    """Yields the address that `skyseek serve` prints."""
    command = [sys.executable, "-c", "from retrieval.cli import main; main()", "serve", collection, "--port", "0"]
    with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


@contextmanager
def delayed(page, pattern):
    """Requests that match get no answer until the block ends."""
    held, holding = [], True
    page.route(pattern, lambda route: held.append(route) if holding else route.fallback())
    yield
    holding = False
    for route in held:
        route.continue_()


def cards(page):
    return page.locator(".card:has(footer)")


def first(page):
    return cards(page).first


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def point(locator, across, down):
    """The place on the screen that lies at these shares of an element's width and height."""
    box = locator.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, selector, start, end):
    """Along the element's diagonal, from one share of it to another."""
    for share, then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(*point(page.locator(selector), share, share), steps=3)
        then()


def scroll_to_hits(page, count):
    """Scroll until this many hits are loaded."""
    first(page).wait_for()
    while (loaded := cards(page).count()) < count:
        cards(page).last.scroll_into_view_if_needed()
        cards(page).nth(loaded).wait_for()
