"""The page in headless Chromium, served by the real command. Any console error fails a test."""

import csv
import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from indexer import build
from tests.generated_data import save, write_captions

expect.set_options(timeout=60_000)
GIVE_FILE = """([bytes, how]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "given.jpg"));
    dispatchEvent(new (how === "drop" ? DragEvent : ClipboardEvent)(how, { dataTransfer: data, clipboardData: data }));
}"""


@contextmanager
def serving(collection, *flags):
    command = [
        sys.executable,
        "-c",
        "from retrieval.cli import main; main()",
        "serve",
        collection,
        "--port",
        "0",
        *flags,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def site(regions_sky):
    with serving(regions_sky) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def errors():
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, errors):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        yield page


def first(page):
    return page.locator(".card:has(footer)").first


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def drag(page, selector, start, end):
    box = page.locator(selector).bounding_box()
    for share, then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"], steps=3)
        then()


def test_examples_fill_the_empty_page_and_run(page, site):
    page.goto(site)
    text = page.locator(".examples .text").first.inner_text()
    page.locator(".examples .open").first.click()
    expect(page.get_by_role("searchbox")).to_have_value(text)
    expect(first(page)).to_contain_text("#1")


def test_results_come_with_typing_and_more_with_scrolling(page, site):
    page.goto(site)
    page.get_by_role("searchbox").press_sequentially("boats docked in a harbor", delay=30)
    expect(page).to_have_url(re.compile(r"q=boats\+docked\+in\+a\+harbor"))
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(first(page)).to_contain_text(re.compile(r"drawn_harbor.*#1\s*0\.\d{3}", re.S))
    expect(page.locator("#status")).to_have_text(re.compile(r"48 images in [\d.]+ ms"))
    for count in (96, 110):
        page.locator(".card").last.scroll_into_view_if_needed()
        expect(page.locator(".card")).to_have_count(count)
    assert len(set(page.locator(".card small").all_inner_texts())) == 110


def test_an_unknown_word_is_marked_and_its_suggestion_can_be_clicked(page, site):
    page.goto(f"{site}?q=harbr")
    expect(page.locator("mark")).to_have_text("harbr")
    expect(page.locator("#message")).to_contain_text("Nothing found")
    button(page, "harbor").click()
    expect(first(page)).to_contain_text("drawn_harbor")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("harbr")


@pytest.mark.parametrize("how", ["pick", "drop", "paste"])
def test_an_image_gets_captions(page, site, sample, how):
    image = next((sample / "images").glob("*airport*"))
    page.goto(f"{site}?in=captions")
    expect(page.locator(".examples")).to_be_visible()
    if how == "pick":
        page.set_input_files("#file", image)
    else:
        page.evaluate(GIVE_FILE, [list(image.read_bytes()), how])
    expect(page.locator(".captions .card").first).to_contain_text("drawn_airport")
    page.locator("#chips .link").click()
    with page.expect_request(re.compile(r"search\?.*box=64%2C64%2C192%2C192")):
        drag(page, ".frame", 0.25, 0.75)
    page.get_by_label("Remove: part of").click()
    expect(page.locator(".examples")).to_be_visible()


def test_the_detail_view_has_captions_objects_a_heat_map_and_more_like_this(page, site):
    page.goto(f"{site}?q=planes+at+an+airport")
    first(page).locator(".open").click()
    detail = page.get_by_role("dialog")
    expect(detail.locator("h3")).to_have_text(["Its captions", "Best matching captions", "Objects in view"])
    expect(detail.locator(".object").first).to_be_visible()
    button(detail, "Heat map").click()
    expect(detail.locator("canvas")).to_be_visible()
    title = detail.locator("h2").inner_text()
    page.keyboard.press("ArrowRight")
    expect(detail.locator("h2")).not_to_have_text(title)
    title = detail.locator("h2").inner_text()
    button(detail, "More like this").click()
    expect(first(page)).to_contain_text(re.compile(rf"{title}.*1\.000", re.S))


def test_a_rectangle_searches_for_that_part_and_the_link_keeps_it(page, site):
    page.goto(f"{site}?q=road&open=1")
    drag(page, ".frame", 0.25, 0.5)
    expect(page.locator("#chips")).to_contain_text("like part of this")
    assert "like=1&box=64%2C64%2C128%2C128" in page.url
    page.reload()
    expect(first(page)).to_be_visible()


def test_votes_and_not_terms_rerank_at_once(page, site):
    page.goto(f"{site}?q=a+river+or+a+harbor")
    best = first(page).locator("small").inner_text()
    button(first(page), "Less like this").click()
    expect(page.locator(".card", has_text=best)).to_have_count(0)
    page.get_by_label("Remove: unlike this").click()
    expect(first(page)).to_contain_text(best)
    with page.expect_response(re.compile("&like=")):
        button(page.locator(".card").nth(20), "More like this").click()
    expect(page.locator('.card [aria-pressed="true"]')).to_have_count(1)
    page.goto(site)
    page.get_by_role("searchbox").fill("a river or a harbor -harbor")
    expect(first(page)).to_contain_text("drawn_river")
    page.goto(f"{site}?q=a+river+or+a+harbor")
    button(page, "Filters").click()
    page.get_by_label("Not", exact=True).fill("river")
    page.keyboard.press("Tab")
    expect(page.locator("#chips")).to_have_text("not river")
    expect(first(page)).to_contain_text("drawn_harbor")


def test_the_tabs_show_only_once_they_work(page, site):
    held = []
    page.route("**/api/collection", lambda route: held.append(route))
    page.goto(site)
    while not held:
        page.wait_for_timeout(10)
    expect(page.get_by_role("searchbox")).to_be_visible()
    expect(page.locator("#tabs")).to_be_hidden()
    held[0].continue_()
    page.get_by_role("tab", name="Captions").click()
    expect(page).to_have_url(re.compile("in=captions"))


def test_objects_show_as_crops_and_boxes_with_filters(page, site):
    page.goto(f"{site}?q=airplane")
    page.get_by_role("tab", name="Objects").click()
    expect(first(page)).to_contain_text(re.compile(r"airplane · \d+%"))
    first(page).locator(".open").click()
    expect(page.locator(".outline")).to_be_visible()
    page.keyboard.press("Escape")
    button(page, "Filters").click()
    page.locator("[name=label]").select_option("ship")
    expect(first(page)).to_contain_text("ship ·")
    page.get_by_label("Least confidence").fill("0.9")
    with page.expect_response(re.compile("min_confidence=0.9")) as answer:
        page.keyboard.press("Tab")
    assert all(hit["confidence"] >= 0.9 for hit in answer.value.json()["hits"])
    page.get_by_role("searchbox").fill("")
    page.get_by_role("tab", name="Images").click()
    page.get_by_label("At least").fill("3")
    with page.expect_response(re.compile("/api/search.*at_least=airplane%3A3")) as answer:
        page.locator("#counted").select_option("airplane")
    hits = answer.value.json()["hits"]
    assert min(hit["score"] for hit in hits) >= 3
    assert sum("drawn_airport" in hit["path"] for hit in hits) > len(hits) / 2
    expect(first(page)).to_contain_text(re.compile(rf"{hits[0]['path']}.*{hits[0]['score']:.0f} objects", re.S))


def test_the_map_shows_imagery_and_footprints_and_a_drawn_box_filters(page, mosaic):
    with serving(mosaic[2]) as address:
        outside = []
        page.on("request", lambda request: request.url.startswith(address) or outside.append(request.url))
        page.goto(f"{address}?q=harbor")
        expect(page.locator(".footprint")).to_have_count(40)
        expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
        button(page, "Draw a box to filter").click()
        drag(page, "#map", 0.45, 0.55)
        expect(page.locator("#chips")).to_have_text("in the drawn area")
        expect(page.locator(".footprint")).not_to_have_count(40)
        assert 0 < page.locator(".card").count() == page.locator(".footprint").count()
        first(page).locator(".open").click()
        expect(page.locator(".outline")).to_be_visible()
        assert outside == []
        page.close()


@pytest.mark.parametrize("format", ["CSV", "JSON", "GeoJSON"])
def test_the_shown_hits_can_be_exported(page, site, format):
    page.goto(f"{site}?q=forest&split=test")
    expect(page.locator(".card")).to_have_count(11)
    page.get_by_label("Export").click()
    with page.expect_download() as download:
        button(page, format).click()
    text = download.value.path().read_text()
    rows = list(csv.DictReader(text.splitlines())) if format == "CSV" else json.loads(text)
    rows = [feature["properties"] for feature in rows["features"]] if format == "GeoJSON" else rows
    assert [row["path"] for row in rows] == page.locator(".card small").all_inner_texts()


def test_the_page_works_by_keyboard_in_the_dark_and_on_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site}?q=forest")
    first(page).locator(".open").focus()
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#detail h2")).to_have_text(page.locator(".card small").nth(2).inner_text())
    for key in ("Escape", "/"):
        page.keyboard.press(key)
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 22)")
    expect(first(page)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_markup_stays_text_a_lost_file_gets_a_placeholder_and_a_token_opens_the_page(page, folder, sky):
    markup = "<img src=x onerror=console.error(1)>"
    write_captions(folder, {save(folder / f"{markup}.jpg").name: [f"a road {markup}"]})
    build(folder, sky)
    (folder / f"{markup}.jpg").unlink()
    with serving(sky, "--token", "sesame") as address:
        page.goto(f"{address}&q=road&open=1")
        expect(page.locator("#detail h2")).to_have_text(f"{markup}.jpg")
        expect(first(page)).to_contain_text(f"a road {markup}")
        expect(first(page).locator("img")).to_have_js_property("naturalWidth", 240)
        assert "sesame" not in page.url
        page.close()


def test_loading_and_failure_have_their_own_states(page, site, errors):
    held = []
    page.route("**/api/search*", lambda route: held.append(route))
    with page.expect_request("**/api/search*"):
        page.goto(f"{site}?q=forest")
    expect(page.locator(".skeleton").first).to_be_visible()
    held[0].abort()
    expect(page.locator("#message")).to_contain_text("The server does not answer")
    page.unroute("**/api/search*")
    button(page, "Try again").click()
    expect(first(page)).to_contain_text("drawn_forest")
    assert "ERR_FAILED" in errors.pop()
