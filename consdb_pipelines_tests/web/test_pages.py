"""The pages, in Chromium."""

import pytest
from playwright.sync_api import expect

from consdb_pipelines.overview.focal_plane import KNOWN, SHADES, SOUND
from consdb_pipelines_tests.support.nights import DAY
from consdb_pipelines_tests.web.conftest import DAGSTER, MARKUP, RAFT_R14

COVERAGE = "ccdvisit1_quicklook_coverage"


@pytest.fixture
def browser(page, site):
    """Afterwards: nothing came from elsewhere, nothing failed to load, and no text became an element."""
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    yield page
    assert [url for url in requests if not url.startswith(site.url)] == []
    assert complaints == []


def coloured(browser):
    """The detectors of each colour but that of the sound ones."""
    fills = browser.eval_on_selector_all(
        "[data-detector] rect", "all => all.map(rect => rect.getAttribute('fill'))"
    )
    assert len(fills) == 205
    return {fill: [n for n, own in enumerate(fills) if own == fill] for fill in set(fills) - {SOUND}}


def shows_markup_as_text(browser, section):
    expect(browser.locator(section)).to_contain_text(MARKUP)
    return browser.locator("#planted").count() == 0


def test_from_the_calendar_to_a_dead_raft_and_one_of_its_exposures(browser, site):
    browser.goto(site.url)
    expect(browser.locator("#tsdb")).to_contain_text("not configured")
    browser.get_by_role("link", name="lsstcam", exact=True).click()
    expect(browser.get_by_role("heading")).to_have_text("lsstcam May 2026")
    cells = [browser.locator(f"#night-{day}") for day in range(DAY - 1, DAY + 3)]
    assert [cell.get_attribute("class") for cell in cells] == ["good", "bad", "none", "known"]
    assert cells[1].inner_text().split("\n") == [
        "19",
        "5 violations",
        "1 known gap",
        "6 exposures",
        "1 rejected file",
    ]
    tuesday = browser.get_by_text("Tue", exact=True).bounding_box()
    assert 0 <= cells[1].bounding_box()["x"] - tuesday["x"] < 10

    cells[1].click()
    browser.wait_for_url(f"**/{DAY}")
    assert coloured(browser) == {SHADES[-1]: [*RAFT_R14], SHADES[0]: [0], KNOWN: [40]}
    raft, centre = (browser.locator(f"[data-detector='{n}']").bounding_box() for n in (67, 94))
    assert (raft["x"] > centre["x"], raft["y"] > centre["y"]) == (True, True)
    marks = browser.locator(f"[data-rule={COVERAGE}] rect").all()
    assert [(mark.get_attribute("class"), mark.get_attribute("data-seq-nums")) for mark in marks] == [
        ("known", "6-6"),
        ("bad", "2-4"),
    ]
    check = browser.locator(f"#{COVERAGE}").get_by_role("link", name="Check in Dagster")
    assert check.get_attribute("href") == (
        f"{DAGSTER}/assets/lsstcam/ccdvisit1_quicklook?view=checks&checkDetail={COVERAGE}"
    )
    assert shows_markup_as_text(browser, f"#{COVERAGE}")
    assert shows_markup_as_text(browser, "#unloaded")
    assert shows_markup_as_text(browser, ".columns")

    browser.locator("#no_guider_products").get_by_role("link", name="Draw").click()
    browser.wait_for_url("**rule=no_guider_products*")
    assert coloured(browser) == {SHADES[-1]: [189]}

    browser.evaluate("scrollTo(0, 0)")
    stretch = marks[1].bounding_box()
    browser.mouse.click(stretch["x"] + stretch["width"] - 5, stretch["y"] + 5)
    browser.wait_for_url(f"**/{DAY}/4")
    assert coloured(browser) == {SHADES[-1]: [0, *RAFT_R14]}
    browser.get_by_role("link", name="5 →").click()
    expect(browser.locator("#visit1_quicklook_coverage")).to_contain_text("no visit1_quicklook row")
    assert shows_markup_as_text(browser, "#columns")


def test_other_months_and_instruments_on_a_narrow_screen(browser, site):
    browser.set_viewport_size({"width": 400, "height": 800})
    browser.goto(f"{site.url}/consdb/table_consistency")
    browser.get_by_role("link", name="← April").click()
    expect(browser.get_by_role("heading")).to_have_text("lsstcam April 2026")
    browser.get_by_label("Month").fill("2024-02")
    browser.get_by_role("button", name="Go").click()
    browser.locator("#night-20240229").click()
    expect(browser.get_by_text("The night has no exposures")).to_be_visible()
    for path in (
        "",
        "nights/lsstcam",
        f"nights/lsstcam/{DAY}",
        f"nights/lsstcam/{DAY}/4",
        f"nights/latiss/{DAY}",
    ):
        browser.goto(f"{site.url}/{path}")
        assert browser.evaluate("document.documentElement.scrollWidth") == 400, path
    expect(browser.get_by_text("Every exposure passes all 4 rules")).to_be_visible()


def test_faulty_and_expired_acknowledgements_are_shown(site):
    site.gaps.write_text(site.gaps.read_text() + "expires = 2026-01-01\n")
    expired = site.get(f"/nights/lsstcam/{DAY + 2}").text
    assert ("Expired acknowledgements" in expired, "1 exposure, 1 violation" in expired) == (True, True)
    site.gaps.write_text("\n[[gaps]]\n")
    for path in ("/", "/nights/lsstcam", f"/nights/lsstcam/{DAY}", f"/nights/lsstcam/{DAY}/6"):
        assert "gaps.toml, line 2: " in site.get(path).text


def test_a_wrong_address_gets_a_page_that_says_why(site):
    for path, status, cause in [
        ("%3Cb%3E", 404, "no instrument &lt;b&gt;"),
        ("lsstcam?month=2026-13", 422, "month: "),
        ("lsstcam/20260230", 422, "a day in the calendar"),
        (f"latiss/{DAY}?rule=no_guider_products", 404, "latiss has no rule"),
        (f"lsstcam/{DAY}/{10**30}", 404, "has no exposure"),
    ]:
        answer = site.get(f"/nights/{path}")
        assert (answer.status, answer.headers.get_content_type()) == (status, "text/html")
        assert cause in answer.text
    for edge in ("?month=1000-01", "?month=2999-12", "/10000101", "/29991231"):
        assert site.get(f"/nights/latiss{edge}").status == 200
