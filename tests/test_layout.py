"""No package uses another's private names. ruff's SLF001 finds attributes; these tests close what it leaves open."""

import ast
import re
from pathlib import Path

import warpkiln

ROOT = Path(warpkiln.__file__).parent
FILES = sorted(ROOT.rglob("*.py"))


def test_no_private_name_is_imported_from_another_file():
    imports = [(file, it) for file in FILES for it in ast.walk(ast.parse(file.read_text()))]
    names = [(file, name.name) for file, it in imports if isinstance(it, ast.ImportFrom) for name in it.names]
    assert len(names) > 500
    assert [(file, name) for file, name in names if re.match("_[^_]", name)] == []


def test_each_exception_to_slf001_stays_inside_its_folder():
    lines = [(file, line) for file in FILES for line in file.read_text().splitlines() if "SLF001" in line]
    used = {(file.parent, name) for file, line in lines for name in re.findall(r"(?<!self)\.(_\w+)", line)}
    foreign = {
        name
        for folder, name in used
        if not any(re.search(rf"(self\.|def ){name}\b", file.read_text()) for file in folder.glob("*.py"))
    }
    of_torch = {"_C", "_cuda_endAllocateToPool", "_cdata", "_version", "_neg_view", "_lazy_clone"}
    of_torch |= {"_i_will_not_complain_if_bc_breaks_InstructionTranslator"}
    assert foreign == {"_handle", *of_torch}  # ctypes documents the first.
