"""The cache is never stale, and hits whenever it may. A kernel stores the macro N, which is read back from its PTX."""

import logging
import os
import re
import shutil
from pathlib import Path

import processes
import pytest

import warpkiln as wk
from warpkiln.builds import inputs
from warpkiln.compilers import nvrtc, toolkit

KERNEL = "\n__global__ void k(int* p) { *p = 7000 + N; }\n"


@pytest.fixture(autouse=True)
def project(tmp_path, cache, monkeypatch, caplog):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    caplog.set_level(logging.INFO, "warpkiln")
    return tmp_path / "project"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"#define N {text}\n" if isinstance(text, int) else text + KERNEL * name.endswith(".cu"))


def relink(link, target):
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(target)


def built(file="k.cu", target="compute_80", **settings):
    """The N that a new module has, and whether it came from the cache."""
    binary = wk.Module.from_file(file, **settings).kernel("k").compile(target)
    return int(re.search(rb", 7(\d\d\d);", binary.image)[1]), binary.cached


def test_editing_a_nested_header_rebuilds_and_the_log_names_it(project, caplog):
    write({"k.cu": '#include "a.h"', "a.h": '#include "deep/b.h"', "deep/b.h": '#include "../c.h"', "c.h": 1})
    assert [built(), built()] == [(1, False), (1, True)]
    assert "since it is not in the cache" in caplog.text
    write({"c.h": 2})
    assert built() == (2, False)
    assert f"since {project}/deep/../c.h changed" in caplog.text


def test_a_module_that_is_kept_notices_an_edit_too():
    write({"k.cu": '#include "a.h"', "a.h": 1})
    kernel = wk.Module.from_file("k.cu").kernel("k")
    kernel.compile("compute_80")
    write({"a.h": 2})
    assert b"7002" in kernel.compile("compute_80").image


def test_an_edit_that_keeps_the_size_and_the_time_rebuilds(monkeypatch):
    monkeypatch.setattr(inputs, "_TICK_NS", 0)  # The header counts as old, so that its stamp is trusted.
    write({"k.cu": '#include "a.h"', "a.h": 1})
    before = os.stat("a.h")
    built()
    write({"a.h": 2})
    os.utime("a.h", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built() == (2, False)


def test_touching_a_header_or_undoing_an_edit_hits():
    write({"k.cu": '#include "a.h"', "a.h": 1})
    built()
    write({"a.h": 2})
    built()
    write({"a.h": 1, "unrelated.h": 3})
    assert built() == (1, True)


@pytest.mark.parametrize(
    ("include", "shadow"),
    [
        ("<lib/a.h>", "first/lib/a.h"),
        ('"lib/a.h"', "lib/a.h"),
        ("<sub/via.h>", "second/sub/lib/a.h"),
        ("<sub/via.h>", "first/sub/via.h"),
        ("<cuda_runtime.h>\n#ifndef N\n#define N 1\n#endif", "first/cuda_runtime.h"),
    ],
    ids=["earlier folder", "beside the source", "beside a header", "a header on the way", "the toolkit's"],
)
def test_a_header_that_would_now_be_read_instead_rebuilds(project, caplog, include, shadow):
    write({"k.cu": f"#include {include}", "second/lib/a.h": 1, "second/sub/via.h": '#include "lib/a.h"'})
    folders = {"include_dirs": ["first"], "options": ["-Isecond"]}
    assert built(**folders) == (1, False)
    write({shadow: 2})
    assert built(**folders) == (2, False)
    assert "appeared" in caplog.text
    os.unlink(shadow)
    assert built(**folders)[0] == 1


@pytest.mark.parametrize(
    "question",
    [
        '#if __has_include("opt/a.h")',
        "#if __has_include ( <opt/a.h> )",
        '#if __has_include(\\\n"opt/a.h")',
        "#define NAME <opt/a.h>\n#if __has_include(NAME)",
        '#define HAS __has_include\n#if HAS("opt/a.h")',
        "#define HAS(name) __has_include(#name)\n#if HAS(opt/a.h)",
    ],
)
def test_a_file_that_has_include_asks_for_rebuilds(question):
    write({"k.cu": '#include "ask.h"', "ask.h": f"{question}\n#define N 2\n#else\n#define N 1\n#endif"})
    assert [built(), built()] == [(1, False), (1, True)]
    write({"opt/a.h": ""})
    assert built() == (2, False)
    os.unlink("opt/a.h")
    assert built()[0] == 1


RENAMED = '#line 3 "x"\n#include "../b.h"\n#line 3 "y"\n#include NAME\n#line 3 "z"\nint z;\n'


@pytest.mark.parametrize("where", ["source", "header"])
def test_line_directives_hide_no_header_and_harm_no_later_compile(where):
    source = '#include "sub/a.h"\n' + RENAMED.replace("../", "") * (where == "source")
    texts = {"sub/a.h": RENAMED * (where == "header"), "b.h": "#include <stdint.h>\n", "inc/c.h": "#define N 1\n"}
    write({"k.cu": source, **texts})
    settings = {"include_dirs": ["inc"], "defines": {"NAME": "<c.h>"}}
    assert [built(**settings), built(**settings)] == [(1, False), (1, True)]
    for name, text in texts.items():
        write({name: text + "// Edited.\n"})
        assert built(**settings) == (1, False)
    write({"c.h": 2})
    assert built(**settings) == (2, False)
    for n in 3, 4:
        write({"plain.cu": '#include "outer.h"', "outer.h": f'#include "b.h"\n#define N {n}'})
        assert built("plain.cu") == (n, False)


def test_an_error_follows_a_line_directive():
    with pytest.raises(wk.CompileError, match=r"template\.py\(40\): error"):
        wk.Module('#line 1 "a"\n__global__ void k() {\n#line 40 "template.py"\nx; }').kernel("k").compile("sm_80")


def test_a_header_that_is_gone_is_an_error():
    write({"k.cu": '#include "a.h"', "a.h": 1})
    built()
    os.unlink("a.h")
    with pytest.raises(wk.CompileError, match=r'cannot open source file "a\.h"'):
        built()


@pytest.mark.parametrize(("link", "target"), [("a.h", "{}/a.h"), ("include", "{}")], ids=["file", "folder"])
def test_turning_a_link_rebuilds(link, target):
    write({"k.cu": '#include "a.h"', "1/a.h": 1, "2/a.h": 2})
    for n in 1, 2:
        relink(link, target.format(n))
        assert built(include_dirs=["include"]) == (n, False)


def test_turning_a_link_that_the_compiler_passed_over_rebuilds():
    write(
        {
            "k.cu": '#include "a.h"\n#include "link.h"',
            "a.h": "#pragma once\n#define N 1",
            "b.h": "#undef N\n#define N 2",
        }
    )
    relink("link.h", "a.h")
    assert [built(), built()] == [(1, False), (1, True)]
    relink("link.h", "b.h")
    assert built() == (2, False)


def test_a_pre_included_header_follows_the_current_folder(project, monkeypatch):
    write({"k.cu": "", "1/a.h": 1, "2/a.h": 2})
    for n in 1, 2:
        monkeypatch.chdir(project / str(n))
        assert built(project / "k.cu", options=["--pre-include=a.h"]) == (n, False)


def swap_folders():
    os.rename("1", "old")
    os.rename("2", "1")


@pytest.mark.parametrize(
    "edit",
    [
        lambda: write({"1/a.h": 2}),
        lambda: os.replace("2/a.h", "1/a.h"),
        lambda: write({"a.h": 2}),
        lambda: relink("current", "2"),
        swap_folders,
        lambda: os.unlink("flag.h"),
    ],
    ids=["written", "replaced", "shadowed", "link turned", "folder swapped", "asked for and removed"],
)
def test_a_change_while_the_compiler_runs_is_not_missed(monkeypatch, edit):
    source = '#include "a.h"\n#if !__has_include("flag.h")\n#undef N\n#define N 2\n#endif'
    write({"k.cu": source, "1/a.h": 1, "2/a.h": 2, "flag.h": ""})
    relink("current", "1")
    relink("include", "current")
    edits, real = [edit], nvrtc.Nvrtc.compile

    def compile_then_edit(*job):
        output = real(*job)
        if edits:
            processes.let_the_clock_tick()
            edits.pop()()
        return output

    monkeypatch.setattr(nvrtc.Nvrtc, "compile", compile_then_edit)
    assert [built(include_dirs=["include"]) for _ in range(2)] == [(2, False), (2, True)]


def test_other_files_written_while_the_compiler_runs_cost_nothing(monkeypatch, compiles):
    write({"k.cu": '#include "a.h"', "a.h": 1})
    real = nvrtc.Nvrtc.compile
    monkeypatch.setattr(nvrtc.Nvrtc, "compile", lambda *job: (real(*job), write({"log.txt": ""}))[0])
    built()
    assert len(compiles) == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"target": "compute_90"}, "the target changed"),
        ({"defines": {"X": 1}}, "the defines changed"),
        ({"options": ["--use_fast_math"]}, "the options changed"),
        ({"include_dirs": ["more"]}, "the include folders changed"),
    ],
)
def test_another_setting_rebuilds_and_the_log_says_which(caplog, change, reason):
    write({"k.cu": "#define N 1"})
    built()
    assert built(**change) == (1, False)
    assert f"compiling k.cu (k) for {change.get('target', 'compute_80')}, since {reason}" in caplog.text


def test_another_source_or_compiler_rebuilds(monkeypatch, caplog):
    write({"k.cu": "#define N 1"})
    built()
    write({"k.cu": "#define N 2"})
    assert built() == (2, False) and "since the source changed" in caplog.text
    monkeypatch.setattr(toolkit, "fingerprint", lambda path: "another build")
    monkeypatch.setattr(nvrtc, "find", nvrtc.find.__wrapped__)
    assert built() == (2, False) and "since the compiler changed" in caplog.text


def test_the_order_of_the_include_folders_matters():
    write({"k.cu": "#include <a.h>", "1/a.h": 1, "2/a.h": 2})
    assert [built(include_dirs=list(order))[0] for order in ("12", "21", "12")] == [1, 2, 1]


def test_a_moved_project_hits_and_is_then_followed_in_its_new_place(project, monkeypatch):
    write({"src/k.cu": '#include "../a.h"', "a.h": "#include <b.h>\nstatic void f() { int unused; }", "inc/b.h": 1})
    built("src/k.cu", include_dirs=["inc"])
    monkeypatch.chdir(shutil.copytree(project, project.with_name('moved, "é"')))
    assert built("src/k.cu", include_dirs=["inc"]) == (1, True)
    write({"inc/b.h": 2})
    assert built("src/k.cu", include_dirs=["inc"]) == (2, False)
    assert built(project / "src/k.cu", include_dirs=[project / "inc"]) == (1, True)


def test_a_copy_that_includes_the_original_by_its_full_path_follows_the_original(project, monkeypatch):
    write({"k.cu": f'#include "{project}/a.h"', "a.h": 1})
    built()
    copy = shutil.copytree(project, project.with_name("copy"))
    write({"a.h": 2})
    assert built(copy / "k.cu") == (2, False)


def test_a_moved_environment_hits_until_one_of_its_headers_changes(tmp_path, monkeypatch):
    write({"k.cu": "#include <math_constants.h>\n#include <stdint.h>\n#ifndef N\n#define N 1\n#endif"})
    wheels, site = Path(toolkit.in_wheels()), tmp_path / "old"
    shutil.copytree(Path(wk.__file__).parent, site / "warpkiln")
    (site / "nvidia/cu13/include").mkdir(parents=True)
    (site / "nvidia/cu13/lib").symlink_to(wheels / "lib")
    for name in "cuda_fp16.h", "math_constants.h":
        shutil.copy(wheels / "include" / name, site / "nvidia/cu13/include")
    script = """
        import os, warpkiln as wk
        assert wk.__file__.startswith(os.environ["PYTHONPATH"])
        binary = wk.Module.from_file("k.cu").kernel("k").compile("compute_80")
        print(binary.cached, b"7002" in binary.image)"""
    monkeypatch.setenv("WARPKILN_CUDA", "13")  # The folders above are its wheels'.
    assert processes.run(script, PYTHONPATH=site)[0] == "False False\n"
    site = site.rename(tmp_path / "new")
    assert processes.run(script, PYTHONPATH=site)[0] == "True False\n"
    write({f"{site}/nvidia/cu13/include/math_constants.h": 2})
    assert processes.run(script, PYTHONPATH=site)[0] == "False True\n"


def flip_a_bit(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], flip_a_bit, None])
def test_whichever_file_is_damaged_or_lost_the_result_is_right_and_the_cache_heals(cache, damage):
    write({"k.cu": '#include "a.h"', "a.h": 1})
    built()
    files = [path for path in sorted(cache.rglob("*")) if path.is_file()]
    rebuilt = 0
    for path in files:
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
        value, cached = built()
        rebuilt += not cached
        assert value == 1 and built() == (1, True)
    assert rebuilt >= 3  # The record, the description and the image.


def test_the_log_says_that_an_entry_was_damaged(cache, caplog):
    write({"k.cu": "#define N 1"})
    built()
    next(cache.rglob("*.bin")).write_bytes(b"x")
    built()
    assert "since its cache entry is damaged" in caplog.text


def test_later_folders_are_read_and_never_written(cache, tmp_path, monkeypatch):
    write({"k.cu": '#include "a.h"', "a.h": 1})
    built()
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    monkeypatch.setenv("WARPKILN_CACHE_DIR", f"{tmp_path}/own{os.pathsep}{cache}")
    assert built() == (1, True)
    write({"a.h": 2})
    assert [built(), built()] == [(2, False), (2, True)]
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == before


def test_no_compile_makes_a_miss_an_error_that_says_why(monkeypatch):
    write({"k.cu": '#include "a.h"', "a.h": 1})
    built()
    monkeypatch.setenv("WARPKILN_NO_COMPILE", "1")
    assert built() == (1, True)
    write({"a.h": 2})
    with pytest.raises(wk.CompileError, match=r"a\.h changed, and WARPKILN_NO_COMPILE forbids it"):
        built()


def test_a_cache_smaller_than_one_entry_still_builds(monkeypatch):
    monkeypatch.setenv("WARPKILN_CACHE_SIZE", "10")
    write({"k.cu": "#define N 1"})
    assert [built(), built()] == [(1, False), (1, False)]
