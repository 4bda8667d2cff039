"""The map, driven with a mouse."""

import io
import json
import re
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from rasterio.transform import from_origin

from indexer import build
from tests.generated_data import bands_of, difference, save, scene, write_raster
from tests.test_webui.browsing import button, cards, drag, first, point, serving

PIXEL = 5e-6
SITE = f"10,0,{10 + 640 * PIXEL},{256 * PIXEL}"


def strip(*kinds):
    """Two scenes side by side, three tiles wide."""
    left, right = (np.asarray(scene(0, kind, 256)).clip(1) for kind in kinds)
    return np.hstack([left, left[:, :128], right])


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """A site whose east end is forest in 2020 and an airport in 2023, a scene across the antimeridian, and a photo."""
    folder = tmp_path_factory.mktemp("places")
    for name, west, kinds in (
        ("site_2020-06-01", 10, ("river", "forest")),
        ("site_2023-06-01", 10, ("river", "airport")),
        ("pacific", 180 - 128 * PIXEL, ("beach", "harbor")),
    ):
        grid = {"crs": "EPSG:4326", "transform": from_origin(west, 256 * PIXEL, PIXEL, PIXEL)}
        write_raster(folder / f"{name}.tif", bands_of(strip(*kinds)), tags={"ACQUISITION_DATE": name[5:]}, **grid)
    save(folder / "photo.jpg", kind="farmland")
    build(folder, sky := tmp_path_factory.mktemp("collections") / "places.sky", tile=256)
    with serving(sky) as address:
        yield address


def open_site(page, places, parameters=""):
    """Show the two-date site, which then fills the map's width."""
    page.goto(f"{places}?map=on&bbox={SITE}&{parameters}")
    expect(page.locator(".area")).to_be_visible()
    expect(page.locator(".footprint").first).to_be_attached()


def parameter(page, name):
    return parse_qs(urlsplit(page.url).query).get(name, [None])[0]


def colour_at(page, across, down):
    """The mean colour on the screen around a place in the filtered area, once every tile is drawn."""
    expect(page.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
    page.wait_for_function(
        "() => [...document.querySelectorAll('.leaflet-tile')].every((tile) => tile.style.opacity == 1)"
    )
    x, y = point(page.locator(".area"), across, down)
    shot = page.screenshot(clip={"x": x - 30, "y": y - 30, "width": 60, "height": 60})
    return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).mean((0, 1))


def test_the_world_shows_where_the_files_are_and_a_marker_leads_to_them(page, places):
    outside = []
    page.on("request", lambda request: request.url.startswith(places) or outside.append(request.url))
    page.goto(f"{places}?map=on")
    expect(page.locator(".land").first).to_be_attached()
    expect(page.locator(".of-files")).to_have_count(2)
    page.get_by_title("2 files").click()
    expect(page.locator(".file-outline")).to_have_count(2)
    expect(page.locator(".file-outline").first).to_be_in_viewport(ratio=1)
    assert outside == []


def test_the_map_can_be_dragged(page, places):
    open_site(page, places)
    before, address = page.locator(".area").bounding_box()["x"], page.url
    drag(page, "#map", 0.5, 0.7)
    assert page.locator(".area").bounding_box()["x"] > before + 50
    assert page.url == address


def test_a_hit_east_of_180_lies_on_its_scene_and_hits_without_a_place_are_counted(page, places):
    page.goto(f"{places}?map=on&q=boats+in+a+harbor")
    expect(first(page)).to_contain_text("pacific.tif")
    expect(page.locator("#not-shown")).to_contain_text("1 hit with no place")
    first(page).hover()
    button(first(page), "Show on the map").click()
    expect(page.locator(".footprint")).to_have_count(3)
    scene_box, hit_box = page.locator(".file-outline").bounding_box(), page.locator(".footprint").last.bounding_box()
    assert hit_box["x"] + hit_box["width"] == pytest.approx(scene_box["x"] + scene_box["width"], abs=12)


def test_a_cluster_of_hits_leads_to_them(page, places):
    page.goto(f"{places}?map=on&q=boats+in+a+harbor")
    page.get_by_title("3 hits").click()
    expect(page.locator(".footprint")).to_have_count(3)
    page.locator(".footprint").last.click()
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_click_on_imagery_searches_for_the_tile_there(page, places):
    page.goto(f"{places}?map=on")
    page.get_by_title("2 files").click()
    page.mouse.click(*point(page.locator(".file-outline").first, 0.85, 0.5))
    expect(first(page)).to_contain_text(re.compile(r"site_2023.*tile at 384, 0.*1\.000", re.S))


def test_hits_lie_on_the_imagery_of_their_own_date(page, places):
    def is_forest():
        colour = colour_at(page, 0.8, 0.5)
        forest, airport = (
            np.asarray(scene(0, kind, 256))[100:156, 100:156].mean((0, 1)) for kind in ("forest", "airport")
        )
        return np.linalg.norm(colour - forest) < np.linalg.norm(colour - airport)

    open_site(page, places, "q=forest")
    expect(first(page).locator("time")).to_have_text("2020-06-01")
    expect(page.locator("#not-shown")).to_have_text("Not shown: 3 hits of other dates")
    assert is_forest()
    page.locator("#map-date").select_option("2023-06-01")
    assert not is_forest()


def test_the_match_layer_is_bright_where_the_query_matches(page, places):
    open_site(page, places, "q=forest")
    button(page, "Matches").click()
    expect(page.locator(".matches .leaflet-tile").first).to_be_attached()
    river, forest = colour_at(page, 0.12, 0.5), colour_at(page, 0.88, 0.5)
    assert forest[0] > river[0] + 40


def test_a_tile_that_failed_is_asked_for_again(page, places):
    tiles = re.compile(r"/api/map/\d")
    page.route(tiles, lambda route: route.fulfill(status=503))
    open_site(page, places)
    expect(page.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
    with page.expect_response(lambda response: bool(tiles.search(response.url)) and response.ok):
        page.unroute(tiles)


def test_drawing_ignores_clicks_and_zoom_buttons_and_escape_cancels_it(page, places):
    open_site(page, places, "q=river")
    address = page.url
    button(page, "Box").click()
    page.mouse.click(*point(page.locator("#map"), 0.5, 0.5))
    button(page, "Zoom out").click()
    expect(button(page, "Box")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("Escape")
    expect(button(page, "Box")).to_have_attribute("aria-pressed", "false")
    assert page.url == address


def test_a_drawn_box_filters_and_a_reload_shows_it(page, places):
    open_site(page, places, "q=river")
    button(page, "Box").click()
    drag(page, ".area >> nth=0", 0.05, 0.2)
    expect(cards(page)).to_have_count(2)
    assert parameter(page, "like") is parameter(page, "open") is None
    page.reload()
    expect(page.locator(".area")).to_be_in_viewport(ratio=1)
    assert page.locator(".area").bounding_box()["width"] > 300


def test_a_drawn_polygon_filters(page, places):
    open_site(page, places, "q=river")
    corners = [point(page.locator(".area"), *shares) for shares in ((0.8, 0.2), (0.95, 0.5), (0.8, 0.8), (0.8, 0.2))]
    button(page, "Polygon").click()
    for corner in corners:
        page.mouse.click(*corner)
    expect(page.locator(".card small")).to_have_text(["tile at 384, 0"] * 2)
    assert len(json.loads(parameter(page, "within"))["coordinates"][0]) == 4
    assert parameter(page, "bbox") is parameter(page, "open") is None


def test_an_area_file_filters_and_is_shown(page, places, tmp_path):
    ring = [[10.0001, 0.0001], [10.0004, 0.0001], [10.0004, 0.0004], [10.0001, 0.0001]]
    (area := tmp_path / "plot.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    page.goto(f"{places}?map=on&q=river")
    first(page).wait_for()
    page.set_input_files("#file", area)
    expect(page.locator(".card small")).to_have_text(["tile at 0, 0"] * 2)
    page.reload()
    expect(page.locator(".area")).to_be_in_viewport(ratio=1)


def test_typing_a_date_is_one_step_and_retyping_its_month_keeps_the_filter(page, places):
    page.goto(f"{places}?q=river")
    button(page, "Filters").click()
    field, entries = page.get_by_label("First date"), page.evaluate("history.length")
    field.press_sequentially("01152021")
    expect(page.locator("#chips")).to_have_text("from 2021-01-15")
    assert page.evaluate("history.length") == entries + 1
    field.click(position={"x": 16, "y": 16})
    page.keyboard.press("0")
    assert parameter(page, "after") == "2021-01-15"
    page.keyboard.press("7")
    expect(page.locator("#chips")).to_have_text("from 2021-07-15")
    expect(page.locator(".card time")).to_have_text(["2023-06-01"] * 3)


def test_a_bar_of_the_counts_lists_its_images(page, places):
    page.goto(places)
    button(page, "Counts").click()
    expect(page.locator("#timeline-total")).to_have_text("6 images, and 4 with no day")
    button(page, "2023-06-01: 3 images").click()
    expect(page.locator(".card time")).to_have_text(["2023-06-01"] * 3)
    expect(page.locator("#chips")).to_have_text("during 2023-06-01")
    expect(page.locator("#bars button")).to_have_count(2)


def test_a_change_shows_both_dates_side_by_side(page, places):
    page.goto(places)
    page.get_by_role("tab", name="Changes").click()
    page.get_by_label("Was").fill("forest")
    with page.expect_response(re.compile("was=forest&now=airport")) as answer:
        page.get_by_label("Now").fill("airport")
    x0, _, x1, _ = answer.value.json()["hits"][0]["box"]
    assert x1 > 384
    expect(first(page)).to_contain_text(f"2020-06-01 → 2023-06-01tile at {x0}")
    first(page).locator(".open").click()
    expect(page.locator(".frame time")).to_have_text(["2020-06-01", "2023-06-01"])
    for image, kind in zip(page.locator(".frame img").all(), ("forest", "airport"), strict=True):
        shown = Image.open(io.BytesIO(page.request.get(places + image.get_attribute("src")).body()))
        assert difference(shown, strip("river", kind)[:, x0:x1]) < 8


def test_every_control_fits_a_narrow_phone(page, places):
    page.set_viewport_size({"width": 360, "height": 700})
    open_site(page, places, "q=river")
    boxes = [one.bounding_box() for one in page.locator(":is(header, #map-tools) button:visible").all()]
    assert len(boxes) > 10
    assert all(0 <= box["x"] <= 360 - box["width"] for box in boxes)
