"""The README is the manual's table of contents, and the install page is its list of extras."""

import re
import tomllib

from test_docs import ROOT


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text().partition("## Manual")[2]))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_install_page_lists_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/install.md").read_text(), re.M)) == set(extras)
