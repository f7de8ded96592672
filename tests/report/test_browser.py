"""The page in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import cocluster_spark as cocluster

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens HTML from a file, and fails on any other request or any console message."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    file = tmp_path_factory.mktemp("pages") / "report.html"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser,
    ):

        @contextmanager
        def open_page(html, width=1280):
            file.write_text(html, "utf-8")
            with browser.new_page(viewport={"width": width, "height": 800}, offline=True) as page:
                requests, messages = [], []
                page.on("request", lambda request: requests.append(request.url))
                page.on("console", lambda message: messages.append(message.text))
                page.on("pageerror", lambda error: messages.append(error.message))
                page.goto(file.as_uri())
                yield page
                assert (requests, messages) == ([file.as_uri()], [])

        yield open_page


def click_through(page, report):
    """From the overview to the smallest co-cluster."""
    id_ = report.tables["coclusters"].rows[-2]["cocluster"]
    section = page.locator(f"#cocluster-{id_}")
    expect(section.locator("pre")).to_be_hidden()
    page.locator(f'#coclusters a[href="#cocluster-{id_}"]').click()
    expect(section.locator("summary")).to_be_in_viewport()
    expect(section.locator("pre")).to_be_visible()
    assert section.locator("pre").text_content() == report.sql[id_]
    assert (
        section.locator("td.page code").first.text_content() == report.tables["pages"].of(id_).rows[0]["page"]
    )


def check_page(opened, report):
    for width in (1280, 360):
        with opened(report.html, width) as page:
            click_through(page, report)
            page.get_by_role("button", name="Open all").click()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            links = page.eval_on_selector_all(
                'a[href^="#"]', "links => links.map(link => link.hash.slice(1))"
            )
            ids = page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")
            assert set(links) <= set(ids) and len(ids) == len(set(ids))
            # No number is cut off or hidden, except in the heatmap, which scrolls.
            boxes = "cells => cells.map(cell => cell.getBoundingClientRect().toJSON())"
            assert all(
                box["width"] > 25 and box["right"] <= width
                for box in page.eval_on_selector_all("td.n", boxes)
            )


def test_demo(opened, demo):
    check_page(opened, demo.report)


def test_nasa(opened, spark, data, tmp_path):
    report = cocluster.run(spark, data / "nasa" / "access.log.gz", tmp_path, k=12).report()
    assert "sources" not in report.tables  # the Common format has no referrer
    assert {"errors", "link_candidates"} <= report.tables.keys()
    check_page(opened, report)


def test_wikispeedia(opened, spark, data, tmp_path):
    relations = {"session:page": data / "wikispeedia" / "session_page.csv.gz"}
    report = cocluster.fit(spark, tmp_path, relations=relations, k=15).report()
    assert report.tables["funnel"].rows[0]["rows"] == 53_593
    assert not (tmp_path / "profiles").exists()
    check_page(opened, report)


def test_sorting_search_and_download(opened, demo):
    table = demo.report.tables["coclusters"]
    with opened(demo.report.html) as page:
        sizes = [f"{row['sessions']:,}" for row in table.rows]
        for expected in (sizes, sizes[-2::-1] + sizes[-1:]):  # the unassigned stay last
            page.locator("#coclusters").get_by_role("button", name="Sessions").click()
            expect(page.locator("#coclusters td:nth-child(2)")).to_have_text(expected)

        with page.expect_download() as download:
            page.locator("#coclusters .csv").click()
        assert download.value.suggested_filename == "coclusters.csv"
        assert download.value.path().read_bytes().decode("utf-8-sig") == table.to_csv()

        page.fill("#search", "https://www.example.com/Kayaking/paddles/")
        expect(page.locator("#found code").first).to_have_text("/kayaking/paddles")
        page.locator("#found a").first.click()
        expect(page.locator("details:target[open] summary")).to_contain_text("/kayaking")
        page.fill("#search", "no such page")
        expect(page.locator("#matches")).to_have_text("0 found")


def test_markup_stays_text(opened, hostile):
    with opened(hostile.report.html) as page:
        page.get_by_role("button", name="Open all").click()
        page.fill("#search", "<img")
        expect(page.locator("#found code")).to_have_text(['/a/"><img src=x onerror=window.pwned=1>'])
        expect(page.locator("summary bdi")).to_have_text(hostile.names)
        assert "{{7*7}}" in page.inner_text("main")
        assert page.evaluate("[window.pwned, document.scripts.length, document.images.length]") == [
            None,
            2,
            0,
        ]


def test_in_a_notebook_cell(opened, demo):
    with opened(
        f"<!doctype html><meta charset=utf-8>{demo.report._repr_html_()}{demo.run._repr_html_()}"
    ) as page:
        click_through(page.frame_locator("iframe"), demo.report)
        expect(page.locator("#findings li")).to_have_text(demo.report.findings)
