import csv
import re
import shutil

import pytest
from playwright.sync_api import expect

from retrieval import Collection
from tests.generated_data import ids_by_path
from tests.test_webui.browsing import button, cards, serving


@pytest.fixture
def copy(sample_sky, sky):
    return shutil.copytree(sample_sky, sky)


def next_item(page):
    return int(page.locator('.judging:not([data-id=""])').get_attribute("data-id"))


def judge(page, truth, count):
    for _ in range(count):
        page.keyboard.press("y" if next_item(page) in truth else "n")


def test_a_class_is_taught_by_keyboard_counted_exported_and_there_after_a_restart(page, copy):
    harbors = {id for path, id in ids_by_path(copy).items() if "harbor" in path}
    with serving(copy) as site:
        page.goto(f"{site}?q=boats in a harbor")
        cards(page).first.locator(".open").focus()
        page.keyboard.press("t")
        page.keyboard.type("Port\n")
        first = next_item(page)
        page.keyboard.press("n" if first in harbors else "y")
        page.keyboard.press("u")
        expect(page.locator(".judging")).to_have_attribute("data-id", str(first))
        judge(page, harbors, 20)
        expect(page.locator("#members")).to_have_text("10 images")
        button(page, "Check the total").press("Enter")
        judge(page, harbors, 20)
        expect(page.locator("#total")).to_have_text(re.compile(r"10, between \d+ and \d+"))
        with page.expect_download() as download:
            button(page.locator("#teach"), "CSV").press("Enter")
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
        assert {(int(row["id"]), row["label"]) for row in rows} == {(id, "port") for id in harbors}
        button(page, "Show members").press("Enter")
        expect(cards(page)).to_have_count(10)
        expect(cards(page).first).to_contain_text("100% likely")
        page.goto("about:blank")
    with serving(copy, "--read-only") as site:
        page.goto(f"{site}?label=port")
        expect(cards(page)).to_have_count(10)
        button(page, "Teach").click()
        expect(page.locator("#total")).to_contain_text("10, between")
        expect(page.locator(".judging")).to_have_count(0)


def test_a_verdict_that_was_not_saved_is_asked_again_and_a_class_is_renamed_deleted_and_restored(page, copy):
    with Collection.open(copy, "cpu") as collection, serving(copy) as site:
        collection.teach("port", "a harbor")
        page.goto(f"{site}?label=port")
        button(page, "Teach").click()
        first = next_item(page)
        page.route("**/api/teach", lambda route: route.abort())
        page.keyboard.press("y")
        expect(page.locator("#teach [role=alert]")).to_contain_text("Nothing was saved")
        page.unroute("**/api/teach")
        expect(page.locator(".judging")).to_have_attribute("data-id", str(first))
        page.keyboard.press("y")
        page.once("dialog", lambda prompt: prompt.accept("<b>dock</b>"))
        button(page, "Rename").click()
        expect(page.locator("#teach h1")).to_have_text("Is this “<b>dock</b>”?")
        button(page, "Delete").click()
        button(page.locator("#teach [role=alert]"), "Undo").click()
        expect(page.locator("#teach .summary")).to_contain_text("From 1 yes and 0 no.")
        assert [(one.name, one.yes) for one in collection.taught()] == [("<b>dock</b>", 1)]
