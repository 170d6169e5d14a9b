"""The page in Chromium. All tests share one browser, and only the fibre tests render 3D scenes."""

import io
import os
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from explore_builders import FAST_SETTINGS, make_profiles, make_subjects, write_bundle
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright

from ras.explore import explore
from ras.explore.page.server import create_server
from ras.explore.streamlines import BundleIndex

HTML_INJECTION = "<img src=x onerror=alert(1)>'\"{{7*7}}"
UNMEASURED_SUBJECTS = ["s02", "s03", "s07"]  # in Left Arc
TIMEOUT_MS = 120_000


@pytest.fixture(scope="module")
def result():
    subjects = make_subjects().replace({"s05": f"s05 {HTML_INJECTION}", "well": f"well {HTML_INJECTION}"})
    tracts = ["Left Arc", "Right Arc", HTML_INJECTION, "Stem"]
    profiles = make_profiles(subjects, visit_count=2, tracts=tracts)
    profiles = profiles[~(profiles["id"].isin(UNMEASURED_SUBJECTS) & (profiles["tractID"] == "Left Arc"))]
    profiles = profiles.rename(columns={"md": f"md {HTML_INJECTION}"})
    return explore(subjects, profiles, case="ill", **FAST_SETTINGS)


@contextmanager
def run_server(result, bundle_index=None):
    server = create_server(result, bundle_index)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}/"
    server.shutdown()


@pytest.fixture(scope="module")
def server_url(result):
    with run_server(result) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def open_page(browser):
    """Return a function that opens a tab. The test fails on a script error or an external request."""
    context, errors = browser.new_context(viewport={"width": 920, "height": 700}), []
    context.set_default_timeout(TIMEOUT_MS)
    context.on("weberror", lambda event: errors.append(event.error))
    context.on("dialog", errors.append)

    @partial(context.on, "console")
    def record_console_error(message):
        # These include requests that the content security policy blocks. Invalid input gets status 400.
        if message.type == "error" and "status of 400" not in message.text:
            errors.append(message.text)

    @partial(context.on, "request")
    def record_external_request(request):
        if not request.url.removeprefix("blob:").startswith("http://127.0.0.1:"):
            errors.append(request.url)

    def open_url(url):
        page = context.new_page()
        page.goto(url)
        wait_until_idle(page)
        return page

    yield open_url
    context.close()
    assert errors == []


@pytest.fixture
def page(open_page, server_url):
    return open_page(server_url)


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]")


def click_element(page, selector, index=0):
    page.locator(selector).nth(index).dispatch_event("click")
    wait_until_idle(page)


def select_region(page, name):
    page.select_option("[name=region]", label=name)
    wait_until_idle(page)


def rerun_analysis(page, **settings):
    for name, value in settings.items():
        page.fill(f"[name={name}]", str(value))
    page.click("#rerun")
    wait_until_idle(page)


def evaluate_all(page, selector, expression):
    return page.locator(selector).evaluate_all(f"elements => elements.map(element => {expression})")


def read_table(page, name):
    return evaluate_all(page, f"#{name}-table tbody tr", "[...element.cells].map(cell => cell.textContent)")


def read_view(page):
    """Return the text, the chart labels with their positions, the input values and the highlighted rows."""
    return (
        evaluate_all(page, "header, .toolbar, [data-dynamic]", "element.innerText"),
        # Vega reuses elements, so their DOM order depends on the earlier selections.
        sorted(evaluate_all(page, "svg text", "element.textContent + element.getAttribute('transform')")),
        evaluate_all(page, "[name]", "[element.name, element.value]"),
        evaluate_all(page, "tbody tr", "element.className"),
    )


def download_file(page, selector):
    page.wait_for_timeout(150)  # Chromium drops a frame's downloads beyond 10 a second
    with page.expect_download() as download:
        page.locator(selector).first.dispatch_event("click")
    return download.value.path().read_bytes()


def assert_export_matches_table(page, name):
    exported = pd.read_csv(io.BytesIO(download_file(page, f"#{name}-title a")))
    headers = evaluate_all(page, f"#{name}-table th", "element.textContent.replace(/ [▲▼]/, '')")
    for header, cells in zip(headers, zip(*read_table(page, name), strict=True), strict=True):
        values = exported[header.replace(" ", "_")]
        if values.dtype == "str":
            assert values.tolist() == list(cells)
            continue
        displayed = pd.to_numeric(pd.Series(cells).str.split("±").str[0], errors="coerce")
        rounding = {"rel": 0.05} if header.split()[0] == "p" else {"abs": 0.0051}  # 2 digits or 2 decimals
        assert values.tolist() == pytest.approx(displayed.tolist(), nan_ok=True, **rounding)
    return exported


def test_clicks_and_rerun_update_the_linked_charts(page):
    chart_html = {}

    def get_changed_charts():
        previous_html = dict(chart_html)
        chart_html.update(evaluate_all(page, ".vega-embed", "[element.id, element.innerHTML]"))
        return {name for name in chart_html if chart_html[name] != previous_html.get(name)}

    all_charts = get_changed_charts()
    assert len(all_charts) == 13
    assert page.inner_text("#region-title") == "Stem"
    for selector, index, expected_charts in [
        (
            "#features-table tbody tr",
            1,
            "features histogram probability trend parallel matrices profile timeline",
        ),
        ("#subjects-table tbody tr:has-text('s05')", 0, "subjects tsne parallel profile timeline"),
        ("#tsne .mark-symbol path", 7, "timeline"),
        ("#timeline .mark-symbol path", 0, "profile timeline"),
        ("#regions-table tbody tr:has-text('onerror')", 0, " ".join(all_charts)),
    ]:
        click_element(page, selector, index)
        assert get_changed_charts() >= set(expected_charts.split())
    assert page.inner_text("#region-title") == HTML_INJECTION
    rerun_analysis(page, min_age=50)
    assert get_changed_charts() == all_charts
    assert len(read_table(page, "subjects")) == 16
    assert page.locator("img[src=x]").count() == 0


def test_csv_exports_match_the_displayed_tables(page, result):
    select_region(page, "Left Arc")
    click_element(page, "#regions-table th:has-text('recall')")
    click_element(page, "#subjects-table th:has-text('group')")
    assert_export_matches_table(page, "regions")
    for name in ("features", "subjects"):
        assert set(assert_export_matches_table(page, name)["region"]) == {"Left Arc"}
    all_features = pd.read_csv(io.BytesIO(download_file(page, "#all-features-link a")))
    assert len(all_features) == len(result.features)


def test_subjects_without_the_region_are_marked_as_not_measured(page):
    assert "not measured" not in page.inner_text("body")
    select_region(page, "Left Arc")
    last_rows = [(subject, *prediction) for subject, _, *prediction, _ in read_table(page, "subjects")[-3:]]
    assert last_rows == [(subject, "–", "not measured") for subject in UNMEASURED_SUBJECTS]  # noqa: RUF001
    assert page.locator("#subjects text:text-is('not measured')").count() == 3
    assert page.locator("[name=first] option:has-text('not measured')").count() == 6
    assert page.locator("#tsne .mark-symbol path").count() == 42
    assert page.locator("#probability .mark-symbol path").count() == 42
    counts = evaluate_all(page, "#confusion .role-mark text", "Number(element.textContent)")
    assert np.reshape(counts, (2, 3))[:, 2].tolist() == [2, 1]
    assert sum(counts) == 24
    assert "not measured in 3 of 24 subjects" in page.inner_text("#unmeasured-note")
    click_element(page, "#subjects-table tbody tr", -1)
    assert page.locator("#timeline text:text-is('not measured')").count() == 2


def test_rerun_in_another_tab_leaves_the_first_tab_unchanged(page, open_page, server_url):
    initial_view, other_page = read_view(page), open_page(server_url)
    rerun_analysis(other_page, min_age=50)
    click_element(page, "#regions-table tr.selected")
    assert read_view(page) == initial_view
    assert len(assert_export_matches_table(page, "subjects")) == 24
    assert len(assert_export_matches_table(other_page, "subjects")) == 16


def test_url_restores_the_view_after_a_reload_and_on_a_restarted_server(page, open_page, result, server_url):
    initial_view = read_view(page)
    rerun_analysis(page, max_age=70.125, seed=3)
    select_region(page, "Right Arc")
    for selector in ("#features-table tbody tr", "#subjects-table tbody tr", "#subjects-table th"):
        click_element(page, selector, 3)
    page.select_option("[name=matrix]", "covariance")
    wait_until_idle(page)
    expected_view = read_view(page)
    assert expected_view != initial_view
    page.reload()
    wait_until_idle(page)
    assert read_view(page) == expected_view
    with run_server(result) as restarted_url:
        assert read_view(open_page(page.url.replace(server_url, restarted_url))) == expected_view


@pytest.mark.parametrize("query", ["region=x", "folds=1"])
def test_invalid_url_shows_the_default_view_and_an_error(open_page, server_url, query):
    page = open_page(f"{server_url}?{query}")
    assert query in page.inner_text("#request-error")
    assert page.inner_text("#region-title") == "Stem"
    select_region(page, "Right Arc")
    expect(page.locator("#request-error")).to_be_hidden()


def test_settings_error_is_visible_until_corrected(page):
    error, notice = page.locator("#settings-error"), page.locator("#settings-notice")
    rerun_analysis(page, min_age=72)
    select_region(page, "Right Arc")
    page.locator("#timeline").scroll_into_view_if_needed()
    expect(error).to_be_in_viewport(ratio=1)
    expect(error).to_contain_text("1 patients and 1 controls in the age range")
    page.fill("[name=min_age]", "50")
    expect(error).to_be_hidden()
    expect(notice).to_be_visible()
    rerun_analysis(page)
    expect(error.or_(notice).filter(visible=True)).to_have_count(0)
    assert len(read_table(page, "subjects")) == 16


def test_saved_images_match_the_displayed_charts(page):
    select_region(page, "Left Arc")
    for name in evaluate_all(page, ".vega-embed", "element.id"):
        svg = ElementTree.fromstring(download_file(page, f"#{name}-save [data-format=svg]"))
        saved_marks = [
            (mark.get("d"), mark.text or "")
            for mark in svg.iter()
            if mark.get("aria-roledescription") and not mark.tag.endswith("}g")
        ]
        displayed_marks = evaluate_all(
            page,
            f"#{name} svg [aria-roledescription]:not(g)",
            "[element.getAttribute('d'), element.textContent]",
        )
        assert saved_marks
        assert saved_marks == list(map(tuple, displayed_marks))
        assert [text.text or "" for text in svg.findall(".//{*}text")] == evaluate_all(
            page, f"#{name} text", "element.textContent"
        )
        pixels = imread(io.BytesIO(download_file(page, f"#{name}-save [data-format=png]")))
        assert pixels.shape[1] == pytest.approx(3 * float(svg.get("width")), abs=6)
        assert pixels[..., :3].std() > 0.03


def test_every_axis_has_a_title_and_subject_lists_show_the_group(page):
    for name in evaluate_all(page, ".vega-embed", "element.id"):
        titles = evaluate_all(page, f"#{name} .role-axis-title text", "element.textContent")
        assert len(titles) >= 2, name
        assert all(titles), name
    click_element(page, "#regions-table th:has-text('recall')")
    assert evaluate_all(page, "#regions .role-axis-title", "element.textContent") == ["recall", "region"]
    assert page.locator("#subjects text:text-is('s01 (ill)')").count() == 1
    for slot in ("first", "second"):
        assert page.locator(f"[name={slot}] option:text-is('s01 2 (ill)')").count() == 1


def test_fibre_scenes_follow_the_visit_and_share_a_camera(open_page, result, tmp_path):
    for name, offset in [("Stem.tck", 0), ("sub-s01/Stem.trk", 8), ("s01/2/Stem.tck", -8)]:
        write_bundle(tmp_path / name, [[[0, 0, 0], [0, offset, 20], [0, 0, 39]]])
    with run_server(result, BundleIndex(tmp_path, result.study.regions)) as url:
        template_visit = result.study.visits["subject"].tolist().index(f"s05 {HTML_INJECTION}")
        page = open_page(f"{url}?first=2&second={template_visit}&radius=2")
        assert "s01 1 (ill): the subject's own streamlines" in page.inner_text("#first-caption")
        assert f"s05 {HTML_INJECTION} 1 (ill): template" in page.inner_text("#second-caption")
        first_visit_image, scene_urls = download_file(page, "[data-scene='0']"), []
        assert imread(io.BytesIO(first_visit_image))[..., :3].std() > 0.03

        page.on("request", lambda request: "/scene/" in request.url and scene_urls.append(request.url))
        click_element(page, "#timeline .mark-symbol path[aria-label*='s01 2']")
        assert "s01 2 (ill): the subject's own streamlines" in page.inner_text("#first-caption")
        assert [scene_url.split("?")[0] for scene_url in scene_urls] == [f"{url}scene/3"]
        assert download_file(page, "[data-scene='0']") != first_visit_image

        scenes = page.locator(".scene canvas")
        scenes.first.hover()
        initial_screenshot = scenes.last.screenshot()
        page.mouse.wheel(0, 500)
        page.wait_for_timeout(500)
        assert scenes.last.screenshot() != initial_screenshot
