"""The evaluation report in Chromium, at laptop and phone widths."""

import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=[1280, 375], ids=["laptop", "phone"])
def page(request, browser, report_directory):
    """The loaded report. A script error, a dialog or a request for another resource fails the test."""
    page, failures, url = browser.new_page(), [], (report_directory / "report.html").as_uri()
    page.set_viewport_size({"width": request.param, "height": 700})
    page.on("pageerror", failures.append)
    page.on("dialog", failures.append)
    page.on("console", lambda message: message.type == "error" and failures.append(message.text))
    page.on("request", lambda request: request.url != url and failures.append(request.url))
    page.goto(url)
    page.wait_for_selector("body[aria-busy=false]")
    yield page
    page.close()
    assert failures == []


@pytest.fixture(scope="module")
def front(report_directory):
    return pd.read_csv(report_directory / "front.csv")


def test_budget_and_threshold_select_the_values_of_front_csv(page, front):
    panel = page.locator(".panel:visible")
    expect(panel).to_contain_text(f"budget={front.query('knee')['budget'].item():g},")
    policy = front.iloc[0]
    page.fill("#budget", str((policy["budget"] + front["budget"][1]) / 2))
    page.select_option("#threshold", "0.2")
    expect(panel).to_contain_text(f"budget={policy['budget']:g},")
    expect(panel.locator(".guarantee")).to_contain_text(f"alert at a risk of {policy['alert_threshold']:g}.")
    expect(panel.locator(".guarantee")).to_contain_text(
        f"sensitivity is {policy['sensitivity_at_alert']:.1%}"
    )
    expect(panel.locator(".replay")).to_contain_text(
        f"sensitivity of {policy['replay_sensitivity_0.2']:.1%}", use_inner_text=True
    )
    sensitivity = panel.locator("tr:visible", has_text="Sensitivity").locator("td")
    low, high = policy["sensitivity_0.2_low"], policy["sensitivity_0.2_high"]
    expect(sensitivity.first).to_have_text(f"{policy['sensitivity_0.2']:.1%}{low:.1%} to {high:.1%}")
    expect(panel.locator(".comparison thead th")).to_contain_text(
        ["this policy", "best fixed schedule", "testing nothing", "recorded care"]
    )
    page.fill("#budget", "-1")
    expect(page.locator("#budget-error")).to_be_visible()
    expect(panel).to_have_count(0)


def test_chart_and_table_are_linked(page, front):
    page.select_option("#metric", "auroc")
    last_point = page.locator("#chart .role-mark.mark-symbol path").nth(len(front) - 1)
    expect(page.locator("#chart")).to_contain_text("AUROC")
    last_point.dispatch_event("pointermove")
    expect(page.locator("#vg-tooltip-element")).to_contain_text(f"{front['auroc'].iloc[-1]:.3f}")
    last_point.dispatch_event("click")
    expect(page.locator("#budget")).to_have_value(f"{front['budget'].iloc[-1]:g}")
    expect(page.locator("tr[aria-current=true]")).to_have_attribute("data-index", str(len(front) - 1))
    page.click("tr[data-index='0']")
    expect(page.locator(".panel:visible")).to_have_attribute("data-index", "0")


def test_table_sorts_numerically_and_keeps_its_header(page, front):
    table = page.locator("#front-table")
    table.get_by_role("button", name="Mean cost").dblclick()
    costs = [float(text) for text in table.locator("tbody td:nth-child(2)").all_inner_texts()]
    assert costs == pytest.approx(sorted(front["cost"], reverse=True), abs=0.006)
    height = table.locator("thead").bounding_box()["height"] + 20
    table.evaluate(f"table => {{ table.style.maxHeight = '{height}px'; table.scrollTop = 1e6 }}")
    assert table.evaluate("table => table.scrollTop") > 0
    assert table.locator("th").first.bounding_box()["y"] == pytest.approx(table.bounding_box()["y"], abs=1)


def test_page_fits_the_screen_starts_with_the_decision_and_shows_names_as_text(page):
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator(".panel:visible .comparison").evaluate("box => box.scrollWidth") <= width
    assert page.locator("#chart svg").bounding_box()["width"] > 0.8 * width
    expect(page.locator("h2")).to_contain_text(["What a budget buys", "All budgets", "Model card"])
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("h1")).to_contain_text("</script><img src=x onerror=alert(1)>{{7*7}}")
