"""Runs the examples of each page, top to bottom, as one script in an empty folder.

A `python` block is part of the script. A `sh` block, and the `$` lines of a `console` block, run in a shell.
A comment on the line before a block changes that:

    <!-- gpu -->          It runs only where there is a GPU.
    <!-- file NAME -->    It is saved as NAME.
    <!-- patch NAME -->   It is a diff of NAME, and is applied.
    <!-- fails -->        Its commands end with the exit status 1.
    <!-- prints -->       Its commands print each line shown, apart from `...`. This combines with `fails`.
    <!-- from PATH -->    It is quoted from that file of the repository.
    <!-- setup -->        It installs or tests warpkiln, which is the work of CI and of tests/packaging.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"(<!-- (?P<marks>[^\n]*) -->\n)?^(?P<indent> *)```(?P<language>\w+)\n(?P<code>.*?)^(?P=indent)```", re.M | re.S
)


def step_of(block, *, shell):
    """The Python that carries out a block. Without `shell`, only a `python` block has any."""
    marks, language, code = (block["marks"] or "").split(), block["language"], textwrap.dedent(block["code"])
    if language == "python" and "file" not in marks:
        return code
    if not shell or "setup" in marks:
        return ""
    if marks[:1] in (["file"], ["patch"]):
        return f"doc_steps.{marks[0]}({marks[1]!r}, {code!r})\n"
    if language == "sh":
        return f"doc_steps.shell({code!r})\n"
    if language != "console":
        return ""
    lines = code.splitlines()
    commands = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    printed = [line for line in lines if "prints" in marks and not line.startswith("$ ")]
    return f"doc_steps.shell({commands!r}, status={int('fails' in marks)}, printed={printed!r})\n"


def script_of(text, *, gpu, shell=False):
    """Each line stays at its number, so that a traceback points into the page."""
    script = ""
    for block in BLOCK.finditer(text):
        if (gpu or block["marks"] != "gpu") and (step := step_of(block, shell=shell)):
            script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n")) + step
    return script


def run(script, folder):
    steps = (
        f"import runpy, types; doc_steps = types.SimpleNamespace(**runpy.run_path({f'{ROOT}/tests/doc_steps.py'!r}))"
    )
    (folder / "page.py").write_text(steps + script)  # No script has anything on its first line.
    return subprocess.run([sys.executable, "page.py"], cwd=folder, capture_output=True, text=True, timeout=900)


def cases():
    for page in PAGES:
        text = page.read_text()
        if without := script_of(text, gpu=False, shell=True):
            yield pytest.param(without, id=page.name)
        if "<!-- gpu -->\n```" in text:
            whole = script_of(text, gpu=True, shell=True)
            yield pytest.param(whole, id=f"{page.name} on a GPU", marks=pytest.mark.gpu)


@pytest.mark.parametrize("script", [*cases()])
def test_a_pages_examples_run(script, tmp_path):
    done = run(script, tmp_path)
    assert done.returncode == 0, done.stderr


def test_every_block_is_found_and_keeps_its_line():
    page = "```python\na\n```\n<!-- gpu -->\n```python\nb\n```\n```sh\nc\n```\n- item\n  ```python\n  d\n  ```\n"
    for gpu, expected in (False, {2: "a", 13: "d"}), (True, {2: "a", 6: "b", 13: "d"}):
        assert {n: line for n, line in enumerate(script_of(page, gpu=gpu).splitlines(), 1) if line} == expected


@pytest.mark.parametrize(
    ("block", "passes"),
    [
        ("<!-- patch a -->\n```diff\n one\n-two\n+2\n```\n<!-- prints -->\n```console\n$ cat a\none\n2\n```", True),
        ("<!-- patch a -->\n```diff\n-three\n+3\n```", False),
        ("<!-- prints -->\n```console\n$ cat a\nthree\n```", False),
        ("```sh\ncat missing\ncat a\n```", False),
        ("<!-- fails -->\n```console\n$ cat a\n```", False),
    ],
)
def test_a_shell_example_that_is_wrong_fails(block, passes, tmp_path):
    page = f"<!-- file a -->\n```text\none\ntwo\n```\n{block}\n"
    assert (run(script_of(page, gpu=False, shell=True), tmp_path).returncode == 0) == passes


def test_quoted_code_is_still_in_its_file():
    blocks = [block for page in PAGES for block in BLOCK.finditer(page.read_text())]
    quotes = [
        (it["marks"][5:], textwrap.dedent(it["code"])) for it in blocks if (it["marks"] or "").startswith("from ")
    ]
    assert quotes and [(path, code) for path, code in quotes if code not in (ROOT / path).read_text()] == []


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([^)#\s]*)#?([^)\s]*)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    links = [(page.parent / (path or page.name), anchor) for path, anchor in links if "://" not in path]
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in links if anchor and anchor not in anchors_of(path)] == []
