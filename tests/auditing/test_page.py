"""The HTML report, in a real browser."""

import pytest
from auditing import tools
from browsing import MARKUP, browser, texts
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

__all__ = ["browser"]  # A fixture.


@pytest.fixture
def visit(browser, tmp_path):
    def visit(*arguments):
        result = tools.audit(*arguments, "--json", "--html", tmp_path / "page.html")
        browser.get((tmp_path / "page.html").as_uri())
        return result.kernels

    yield visit
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def column(browser, number):
    return texts(browser, f"#kernels td:nth-child({number})")


def click(browser, tag, text):
    browser.find_element(By.XPATH, f"//{tag}[text()='{text}']").click()


def test_the_table_starts_with_the_worst_and_sorts_and_filters(browser, visit):
    kernels = visit(tools.KERNELS, "-t", "sm_90a", "-t", "gfx942", "--max-spills", "0")
    assert texts(browser, "#verdict") == ["Gate failed: 4 violations, in 4 of 12 kernels"]
    assert column(browser, 3) == [f"{spills:,}" for spills in sorted((k["spills"] for k in kernels), reverse=True)]

    stacks = sorted(kernel["stack_bytes"] for kernel in kernels)
    click(browser, "button", "Stack")
    assert column(browser, 4) == [f"{stack:,}" for stack in reversed(stacks)]
    click(browser, "button", "Stack")
    assert column(browser, 4) == [f"{stack:,}" for stack in stacks]

    browser.find_element(By.ID, "filter").send_keys("STAGED")
    assert column(browser, 1) == ["staged", "staged"]
    click(browser, "option", "gfx942")
    assert column(browser, 2) == ["gfx942"]


def test_a_kernel_shows_its_spills_on_their_lines_and_its_place_on_the_curves(browser, visit):
    [kernel] = [each for each in visit(tools.KERNELS, "-t", "sm_90a") if each["name"] == "spilling"]
    click(browser, "td", "spilling")
    marked = texts(browser, ".source .spill td")
    assert {(int(marked[i + 1]), int(marked[i]), marked[i + 2].strip()) for i in range(0, len(marked), 3)} == {
        (site["line"], site["count"], site["text"]) for site in kernel["spill_sites"]
    }
    on_curve = """return [...document.querySelectorAll('svg')].map((svg) => {
        const dot = svg.querySelector('.here');
        return svg.querySelector('.curve').isPointInStroke(new DOMPoint(dot.cx.baseVal.value, dot.cy.baseVal.value));
    })"""
    assert browser.execute_script(on_curve) == [True] * 3
    assert "32 registers fewer gives 2 blocks (100%)" in texts(browser, "#detail")[0]

    names = column(browser, 1)
    browser.switch_to.active_element.send_keys(Keys.ARROW_DOWN)
    assert texts(browser, "h2") == [names[names.index("spilling") + 1]]


def test_markup_in_names_paths_and_source_stays_text(browser, visit, tmp_path):
    source = tmp_path / "<i>k.cu"
    source.write_text(tools.KERNELS.read_text().replace("+ 1;", f"+ 1;  // {MARKUP}"))
    image = tools.compiled("sm_90a", source).image.replace(b"spilling", b"<u>x</u>")
    (tmp_path / "<s>.cubin").write_bytes(image)
    visit(tmp_path / "<s>.cubin", "-k", "*x<*", "--max-spills", "0")
    assert texts(browser, "h2") == ["<u>x</u>"]
    assert any(MARKUP in line for line in texts(browser, ".source td"))
    assert texts(browser, "img, i, u, s") == []
    assert browser.title.endswith("<s>.cubin")


def test_a_library_of_thousands_opens_with_its_worst_and_can_reach_the_rest(browser, visit):
    kernels = visit(tools.vendor_library())
    assert len(column(browser, 1)) == 300
    assert "have no line" in texts(browser, "#detail")[0]
    click(browser, "option", "sm_90")
    assert len(column(browser, 1)) == min(sum(kernel["target"] == "sm_90" for kernel in kernels), 300)
    click(browser, "option", "All targets")
    click(browser, "button", "Show more")
    assert len(column(browser, 1)) == 1200


def test_what_is_unknown_is_not_shown_as_zero(browser, visit):
    visit(tools.KERNELS, "-t", "compute_90", "-k", "clean")
    assert texts(browser, "#kernels td")[2:] == ["unknown"] * 5
