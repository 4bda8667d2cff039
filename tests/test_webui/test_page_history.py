"""The address, Back and links, and a collection that changes under an open page."""

import pytest
from playwright.sync_api import expect

from indexer import build
from tests.generated_data import save
from tests.test_webui.browsing import button, cards, delayed, drag, first, scroll_to_hits, serving


def scroll_of(page):
    return page.locator("#results").evaluate("pane => pane.scrollTop")


def test_back_from_a_slow_search_shows_the_hit_with_its_own_score_and_neighbour(page, site):
    page.goto(f"{site}?q=harbor")
    score, following = (
        cards(page).nth(6).locator(".score").inner_text(),
        cards(page).nth(7).locator("small").inner_text(),
    )
    cards(page).nth(6).locator(".open").click()
    with delayed(page, "**/api/search*like=*"):
        drag(page, ".frame", 0.2, 0.6)
        expect(page.locator("#chips")).to_have_text("like part of this")
        page.go_back()
    expect(page.locator("#position")).to_have_text(f"#7{score}")
    button(page, "Next").click()
    expect(page.locator("#detail-title")).to_have_text(following)


def test_a_link_to_a_deep_hit_gets_its_score_and_arrows_when_the_search_answers(page, site):
    page.goto(f"{site}?q=harbor")
    scroll_to_hits(page, 96)
    score = cards(page).nth(59).locator(".score").inner_text()
    cards(page).nth(59).locator(".open").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    with delayed(page, "**/api/search*"):
        page.reload()
        expect(page.get_by_role("dialog")).to_be_visible()
    expect(page.locator("#position")).to_have_text(f"#60{score}")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#position .rank")).to_have_text("#59")


def test_back_and_a_thumb_keep_the_pages_and_the_scroll_position(page, site):
    page.goto(f"{site}?q=harbor")
    scroll_to_hits(page, 96)
    cards(page).nth(60).evaluate("card => card.scrollIntoView()")
    scroll = scroll_of(page)
    page.get_by_role("searchbox").fill("forest")
    expect(first(page)).to_contain_text("drawn_forest")
    assert scroll_of(page) == 0
    page.go_back()
    expect(cards(page).nth(60)).to_be_in_viewport()
    assert scroll_of(page) == scroll
    button(cards(page).nth(60), "More like this").click()
    expect(page.locator('.card [aria-pressed="true"]')).to_have_count(1)
    assert cards(page).count() >= 96
    assert scroll_of(page) == scroll


def test_opening_stepping_and_closing_leave_the_history_as_it_was(page, site):
    page.goto(f"{site}?q=river")
    page.goto(f"{site}?q=harbor")
    for _ in range(2):
        first(page).locator(".open").click()
        button(page, "Next").click()
        page.keyboard.press("Escape")
        expect(page).to_have_url(f"{site}?q=harbor")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("river")


@pytest.fixture
def changing(page, folder, sky):
    """A page that shows three images, and a function that deletes one of them from its collection."""
    for name, kind in (("a", "harbor"), ("b", "forest"), ("c", "river")):
        save(folder / f"{name}.jpg", kind=kind)
    build(folder, sky)

    def delete(name):
        (folder / name).unlink()
        build(folder, sky, prune=True)

    with serving(sky) as address:
        page.goto(f"{address}?q=harbor")
        expect(cards(page)).to_have_count(3)
        yield delete
        page.close()


def test_an_open_page_notices_an_update_and_says_so(page, changing):
    changing("a.jpg")
    expect(page.locator("#toast")).to_contain_text("The collection has changed")
    expect(cards(page)).to_have_count(2)
    page.get_by_role("searchbox").fill("")
    expect(page.locator("#message p")).to_contain_text("2 images")


def test_an_export_never_differs_from_the_screen(page, changing):
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    page.route("**/api/health", lambda route: route.abort())
    changing("b.jpg")
    button(page, "Export").click()
    button(page, "CSV").click()
    expect(page.locator("#toast")).to_contain_text("nothing was exported")
    expect(cards(page)).to_have_count(2)
    assert downloads == []
