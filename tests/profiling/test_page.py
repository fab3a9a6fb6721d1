"""The HTML page, in a real browser."""

import numpy as np
import pytest
from browsing import MARKUP, browser, texts
from profiling.transposing import READING_LINE, SOURCE, WRITING_LINE, transpose
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

import warpkiln as wk

__all__ = ["browser"]  # A fixture.


@pytest.fixture
def visit(browser, tmp_path):
    def visit(launches):
        wk.profile(launches).write_html(tmp_path / "page.html")
        browser.get((tmp_path / "page.html").as_uri())

    yield visit
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def places(browser, picture):
    lanes = browser.find_elements(By.CSS_SELECTOR, "svg")[picture].find_elements(By.CSS_SELECTOR, ".lane")
    return [(it.rect["x"], it.rect["y"]) for it in lanes]


def test_it_opens_at_the_worst_line_with_its_lanes_stacked_in_one_bank(browser, visit):
    visit(lambda: (transpose(33), transpose(32)))
    assert texts(browser, "[aria-current] td")[:3] == ["32.0×", "1.00×", str(READING_LINE)]
    assert "pad the row to 33" in texts(browser, ".advice")[0]
    figures = dict(zip(texts(browser, "#summary dt"), texts(browser, "#summary dd"), strict=True))
    assert (figures["Spills"], figures["Occupancy"], figures["Shared wavefronts / ideal"]) == ("0", "100%", "16.5×")
    columns, rows = map(set, zip(*places(browser, 0), strict=True))
    assert (len(columns), len(rows)) == (1, 32)
    shades = [
        it.value_of_css_property("background-color") for it in browser.find_elements(By.CSS_SELECTOR, "tr[tabindex]")
    ]
    assert len(set(shades)) == 2

    browser.find_element(By.XPATH, f"//td[text()='{WRITING_LINE}']").click()
    assert texts(browser, "#detail h2") == [f"kernel.cu:{WRITING_LINE}"] and not texts(browser, ".advice")
    columns, rows = map(set, zip(*places(browser, 0), strict=True))
    assert (len(columns), len(rows)) == (32, 1)
    browser.switch_to.active_element.send_keys(Keys.ARROW_DOWN)
    assert texts(browser, "#detail h2") == [f"kernel.cu:{WRITING_LINE + 1}"]

    Select(browser.find_element(By.ID, "launch")).select_by_index(1)
    assert texts(browser, "#summary dd")[0] == "1.00×" and not texts(browser, ".advice")


def test_a_strided_read_shows_a_sector_for_each_lane(browser, visit):
    kernel = wk.Module("__global__ void k(float* x) { x[threadIdx.x] = x[32 + 16 * threadIdx.x]; }").kernel("k")
    visit(lambda: kernel.launch(np.zeros(1024, np.float32), grid=1, block=32))
    assert len(texts(browser, ".slot.wasted")) == len(set(places(browser, 0))) == 32


def test_users_text_stays_text(browser, visit, tmp_path):
    path = tmp_path / "<img src=x onerror=alert(1)>.cu"
    path.write_text(SOURCE.replace("[row];", f"[row];  // {MARKUP}"))
    visit(lambda: transpose(32, module=wk.Module.from_file(path)))
    assert texts(browser, "caption") == [str(path)] and texts(browser, "#detail code")[0].endswith(MARKUP)
    assert not browser.find_elements(By.CSS_SELECTOR, "img, b") and browser.title == "warpkiln profile: transpose<32>"
