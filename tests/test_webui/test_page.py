"""Searching, filtering and exporting in the page."""

import csv
import json
import re

import pyarrow.parquet
import pytest
from playwright.sync_api import expect

from indexer import build
from tests.generated_data import save, write_captions
from tests.test_webui.browsing import button, cards, delayed, drag, first, scroll_to_hits, serving

GIVE_FILE = """([bytes, how]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "given.jpg"));
    dispatchEvent(new (how === "drop" ? DragEvent : ClipboardEvent)(how, { dataTransfer: data, clipboardData: data }));
}"""


def test_examples_fill_the_empty_page_and_run(page, site):
    page.goto(site)
    text = page.locator(".examples .text").first.inner_text()
    page.locator(".examples .open").first.click()
    expect(page.get_by_role("searchbox")).to_have_value(text)
    expect(first(page)).to_contain_text("#1")


def test_results_come_with_typing_and_more_with_scrolling(page, site):
    page.goto(site)
    page.get_by_role("searchbox").press_sequentially("boats docked in a harbor")
    expect(page).to_have_url(re.compile(r"q=boats\+docked\+in\+a\+harbor"))
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(first(page)).to_contain_text(re.compile(r"drawn_harbor.*#1\s*0\.\d{3}", re.S))
    expect(page.locator("#status")).to_have_text(re.compile(r"48 images in [\d.]+ ms"))
    for count in (96, 110):
        page.locator(".card").last.scroll_into_view_if_needed()
        expect(page.locator(".card")).to_have_count(count)
    assert len(set(page.locator(".card small").all_inner_texts())) == 110


def test_an_unknown_word_is_marked_and_its_suggestion_can_be_clicked(page, site):
    def suggest(route):
        route.fulfill(response=(real := route.fetch()), json=real.json() | {"unknown_words": {"qqqq": ["harbor"]}})

    page.route("**/api/search?q=qqqq*", suggest)
    page.goto(f"{site}?q=qqqq")
    expect(page.locator("mark")).to_have_text("qqqq")
    expect(page.locator("#message")).to_contain_text("Nothing found")
    button(page, "harbor").click()
    expect(first(page)).to_contain_text("drawn_harbor")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("qqqq")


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
    page.get_by_label("Remove: the uploaded image").click()
    expect(page.locator(".examples")).to_be_visible()


def test_an_upload_and_its_part_survive_a_reload_and_have_heat_maps(page, site, sample):
    page.goto(site)
    expect(page.locator(".examples")).to_be_visible()
    page.set_input_files("#file", next((sample / "images").glob("*airport*")))
    page.locator("#chips .link").click()
    with page.expect_response(re.compile(r"search\?.*box=64%2C64%2C192%2C192")) as answer:
        drag(page, ".frame", 0.25, 0.75)
    best = answer.value.json()["hits"][0]["path"]
    page.reload()
    expect(page.locator("#chips")).to_have_text("part of the uploaded image")
    expect(first(page)).to_contain_text(best)
    first(page).locator(".open").click()
    button(page, "Heat map").click()
    expect(page.locator(".frame canvas")).to_be_visible()


def test_an_expired_upload_is_named_and_a_box_alone_breaks_nothing(page, site):
    page.goto(f"{site}?q=forest&upload=0123456789abcdef01234567&box=0,0,9,9")
    expect(page.locator("#message")).to_contain_text("The uploaded image has expired")
    button(page, "Search without the image").click()
    expect(first(page)).to_contain_text("drawn_forest")
    page.goto(f"{site}?q=harbor&box=0,0,9,9&utm_source=mail")
    expect(first(page)).to_contain_text("drawn_harbor")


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


def test_minus_takes_a_phrase_and_an_unknown_word_after_it_is_only_marked(page, site):
    page.goto(f"{site}?q=harbor+-qqqq")
    expect(page.locator("mark")).to_have_text("qqqq")
    expect(first(page)).to_contain_text("drawn_harbor")
    for typed in ('cars -"parking lot"', 'trees -"parking lot'):
        with page.expect_request(re.compile(rf"search\?q={typed.split()[0]}&not=parking\+lot&")):
            page.get_by_role("searchbox").fill(typed)


def test_a_thumb_down_on_a_caption_removes_its_wording(page, site):
    page.goto(f"{site}?q=forest&in=captions")
    wording = first(page).locator(".text").inner_text()
    button(first(page), "Less like this").click()
    expect(first(page).locator(".text")).not_to_have_text(wording)
    assert wording not in page.locator(".card .text").all_inner_texts()


def test_the_tabs_show_only_once_they_work(page, site):
    with delayed(page, "**/api/collection"):
        page.goto(site)
        page.get_by_role("searchbox").fill("forest")
        expect(page.locator("#tabs")).to_be_hidden()
    page.get_by_role("tab", name="Captions").click()
    expect(page).to_have_url(re.compile("q=forest&in=captions"))


def test_the_start_screen_lists_the_classes_that_the_collection_has(page, site):
    regions = page.request.get(f"{site}api/search?q=car&in=regions&k=10000").json()["hits"]
    page.goto(f"{site}?in=regions")
    ships = page.locator("#message button", has_text="ship")
    expect(ships).to_have_text(f"ship{sum(hit['label'] == 'ship' for hit in regions)}")
    offered = {text.split("\n")[0] for text in page.locator("#message button").all_inner_texts()}
    assert offered == {hit["label"] for hit in regions} | {"vehicle"}
    ships.click()
    expect(first(page)).to_contain_text("ship ·")


def test_object_filters_speak_in_percent_and_add_no_words_to_the_search(page, site):
    [plane] = page.request.get(f"{site}api/search?q=airplane&in=regions&k=1").json()["hits"]
    page.goto(f"{site}?like={plane['id']}&in=regions")
    button(page, "Filters").click()
    page.locator("[name=label]").select_option("airplane")
    page.get_by_label("Minimum confidence").fill("55")
    with page.expect_response(re.compile("min_confidence=0.55")) as answer:
        page.keyboard.press("Tab")
    assert "q=" not in answer.value.url
    assert min(hit["confidence"] for hit in answer.value.json()["hits"]) >= 0.55
    expect(page.locator("#chips li")).to_have_text(["like this", "class airplane", "confidence ≥ 55%"])
    for parameter, message in (("min_confidence=85", "from 0 to 100%"), ("min_size=-1", "The minimum size")):
        page.goto(f"{site}?q=car&in=regions&{parameter}")
        expect(page.locator("#message")).to_contain_text(message)


def test_the_count_filter_alone_lists_images_by_their_count(page, site):
    page.goto(site)
    button(page, "Filters").click()
    page.locator("[name=counted]").select_option("airplane")
    page.get_by_label("At least").fill("3")
    with page.expect_response(re.compile("/api/search.*at_least=airplane%3A3")) as answer:
        page.keyboard.press("Tab")
    expect(page.locator(".card .score")).to_have_text(
        [f"{hit['count']} objects" for hit in answer.value.json()["hits"]]
    )


def test_a_typed_count_gets_a_chip_that_removes_it(page, site):
    page.goto(f"{site}?q=a+runway+with+3+or+more+planes")
    expect(page.locator("#chips")).to_have_text("at least 3 airplanes")
    expect(first(page).locator(".score")).to_have_text(re.compile(r"\d+ objects"))
    page.get_by_label("Remove: at least").click()
    expect(page.get_by_role("searchbox")).to_have_value(re.compile(r"^a runway\D*$"))


def test_a_path_or_dates_that_match_nothing_come_with_a_remedy(page, site):
    page.goto(f"{site}?q=boats&path=harbor")
    button(page, "Try *harbor*").click()
    expect(cards(page)).to_have_count(10)
    page.goto(f"{site}?q=boats&after=2024-01-01&before=2020-01-01")
    button(page, "Swap the dates").click()
    expect(page.locator("#chips li")).to_have_text(["from 2020-01-01", "until 2024-01-01"])


@pytest.mark.parametrize("format", ["CSV", "JSON", "GeoJSON", "GeoParquet"])
def test_the_shown_hits_can_be_exported(page, site, format):
    page.goto(f"{site}?q=forest&split=test")
    expect(cards(page)).to_have_count(11)
    button(page, "Export").click()
    with page.expect_download() as download:
        button(page, format).click()
    read = {
        "CSV": lambda path: csv.DictReader(path.read_text().splitlines()),
        "JSON": lambda path: json.loads(path.read_text()),
        "GeoJSON": lambda path: [feature["properties"] for feature in json.loads(path.read_text())["features"]],
        "GeoParquet": lambda path: pyarrow.parquet.read_table(path).to_pylist(),
    }
    assert [row["path"] for row in read[format](download.value.path())] == page.locator(".card small").all_inner_texts()


def test_escape_closes_the_export_menu(page, site):
    page.goto(f"{site}?q=forest")
    button(page, "Export").click()
    expect(button(page, "CSV")).to_be_visible()
    page.keyboard.press("Escape")
    expect(button(page, "CSV")).to_be_hidden()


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


def test_markup_stays_text_a_lost_file_gets_a_placeholder_and_a_copied_link_signs_in(page, folder, sky):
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
        page.keyboard.press("Escape")
        button(page, "Copy a link").click()
        expect(page.locator("#toast")).to_contain_text("It holds the token")
        page.context.clear_cookies()
        page.reload()
        expect(page.locator("h1")).to_have_text("This collection needs a token")
        page.get_by_label("Token").press("Control+v")
        page.goto(page.get_by_label("Token").input_value())
        expect(first(page)).to_contain_text(f"a road {markup}")


def test_loading_and_failure_have_their_own_states(page, site):
    with delayed(page, "**/api/search*"):
        page.goto(f"{site}?q=river")
        expect(page.locator(".skeleton").first).to_be_visible()
    expect(first(page)).to_contain_text("drawn_river")
    page.route("**/api/{search,health}*", lambda route: route.abort())
    page.get_by_role("searchbox").fill("forest")
    expect(page.locator("#message")).to_contain_text("The server does not answer")
    page.unroute("**/api/{search,health}*")
    page.route("**/api/health", lambda route: route.abort())
    button(page, "Try again").click()
    expect(first(page)).to_contain_text("drawn_forest")


def test_a_page_that_failed_is_reported_in_view_and_loads_once_the_server_is_back(page, site):
    page.goto(f"{site}?q=forest")
    scroll_to_hits(page, 48)
    page.route("**/api/search*", lambda route: route.abort())
    cards(page).last.scroll_into_view_if_needed()
    expect(page.locator("#toast")).to_contain_text("The server does not answer")
    expect(page.locator("#toast")).to_be_in_viewport()
    page.unroute("**/api/search*")
    expect(cards(page)).to_have_count(96)
    expect(page.locator("#toast")).to_be_hidden()
