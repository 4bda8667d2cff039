"""The detail view of a hit, and video."""

import re

import av
import pytest
from playwright.sync_api import expect

from indexer import build
from tests.generated_data import scene
from tests.test_webui.browsing import button, cards, delayed, drag, first, serving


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
    assert "box=64%2C64%2C128%2C128&like=1" in page.url
    page.reload()
    expect(first(page)).to_be_visible()


def test_an_opened_object_is_not_covered_by_its_own_box(page, site):
    page.goto(f"{site}?q=car&in=regions&path=*parking*")  # So that it has neighbours.
    first(page).locator(".open").click()
    expect(page.locator(".object").first).to_be_visible()
    assert page.locator(".outline").bounding_box() not in [one.bounding_box() for one in page.locator(".object").all()]


def test_enter_on_next_keeps_stepping_and_alt_left_is_left_to_the_browser(page, site):
    page.goto(f"{site}?q=forest")
    first(page).locator(".open").focus()
    page.evaluate("addEventListener('keydown', (event) => (window.swallowed = event.defaultPrevented))")
    page.keyboard.press("Alt+ArrowRight")
    assert page.evaluate("window.swallowed") is False
    page.keyboard.press("Enter")
    button(page, "Next").focus()
    for rank in (2, 3):
        page.keyboard.press("Enter")
        expect(page.locator("#detail-title")).to_have_text(cards(page).nth(rank - 1).locator("small").inner_text())
    page.keyboard.press("Alt+ArrowRight")
    expect(page.locator("#position .rank")).to_have_text("#3")


def test_next_waits_for_a_slow_second_page(page, site):
    page.goto(f"{site}?q=forest")
    with delayed(page, "**/api/search*offset=48*"):
        cards(page).nth(47).locator(".open").click()
        button(page, "Next").click()
        expect(page.locator("#position .rank")).to_have_text("#48")
    expect(page.locator("#position .rank")).to_have_text("#49")
    expect(page.locator("#detail-title")).to_have_text(cards(page).nth(48).locator("small").inner_text())


def test_a_double_click_on_a_thumb_is_one_vote_and_on_a_card_opens_it(page, site):
    page.goto(f"{site}?q=forest")
    button(first(page), "Less like this").click()
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    for action in (page.mouse.down, page.mouse.up):
        action(click_count=2)
    expect(page.locator("#chips li")).to_have_text(["unlike this"])
    first(page).locator(".open").click(position={"x": 3, "y": 3})
    expect(page.get_by_role("dialog")).to_be_visible()
    page.mouse.move(5, 400)
    for action in (page.mouse.down, page.mouse.up):
        action(click_count=2)
    assert "open=" in page.url


def test_times_are_rounded_before_they_are_split(page, site):
    page.goto(site)
    script = "async (times) => times.map((await import('./static/js/text.js')).clock)"
    assert page.evaluate(script, [0, 59.96, 754, 4525, 90000]) == [
        "0:00.0",
        "1:00.0",
        "12:34.0",
        "1:15:25.0",
        "25:00:00.0",
    ]


@pytest.fixture(scope="module")
def video_site(tmp_path_factory):
    """Two seconds of a forest and two of an airport, in a file with a long name."""
    folder = tmp_path_factory.mktemp("video")
    with av.open(folder / f"{'north_gate_camera_' * 4}.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=256, height=256, bit_rate=2_000_000)
        for kind in ["forest"] * 10 + ["airport"] * 10:
            container.mux(stream.encode(av.VideoFrame.from_image(scene(0, kind, 256))))
        container.mux(stream.encode())
    build(folder, sky := tmp_path_factory.mktemp("collections") / "video.sky", every=1, regions=True)
    with serving(sky) as address:
        yield address


def test_a_video_hit_shows_its_time_and_steps_and_plays_from_there(page, video_site):
    page.goto(f"{video_site}?path=*.mp4")
    expect(page.locator(".card time")).to_have_text(["0:00.0", "0:01.0", "0:02.0", "0:03.0"])
    cards(page).nth(2).locator(".open").click()
    expect(page.locator(".object").first).to_be_visible()
    with page.expect_response(re.compile(r"frame\?time=1.8")) as frame:
        button(page, "Step back").click()
    assert frame.value.headers["content-type"] == "image/jpeg"
    expect(page.locator(".object").first).to_be_hidden()
    button(page, "Play").click()
    expect(page.locator("output")).to_have_text("0:03.8")
    button(page, "Back to the hit").click()
    expect(page.locator("output")).to_have_text("0:02.0")
    expect(page.locator(".object").first).to_be_visible()


def test_tracks_are_counted_over_time_and_show_when_they_were_seen(page, video_site):
    page.goto(f"{video_site}?in=regions&label=airplane")
    expect(first(page).locator("time")).to_have_text("0:02.0 – 0:03.8")
    page.locator("#bars button").click()
    expect(page.locator("#chips")).to_contain_text("during 00:00")
    expect(cards(page)).to_have_count(int(page.locator("#bars small").inner_text()))
    first(page).locator(".open").click()
    expect(page.locator("dl")).to_contain_text("First seen0:02.0Last seen0:03.8")
