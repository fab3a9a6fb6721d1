"""Whatever happens to the headers, the cache, a bundle and a tuning result agree with a fresh compile.

A kernel stores the macro N, which is read back from its PTX.
"""

import json
import os
import random
import re
import shutil
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest

import warpkiln as wk
from warpkiln.builds import build
from warpkiln.builds.headers import Headers, Survey
from warpkiln.bundles.parcel import compile_here
from warpkiln.compilers import Request, Source, nvrtc

FOLDERS = ["a", "b"]
PRELUDE = "#define STRING(x) #x\n#define QUOTE(x) STRING(x)\n#define JOIN(x, y) x##y\n#define PASTE(x, y) JOIN(x, y)\n"
KERNEL = "\n#ifndef N\n#define N 1\n#endif\n__global__ void k(int* p) { *p = 700000000 + N; }\n"


class Here(Executor):
    """Spares each bundle the start of an interpreter."""

    def submit(self, task, parcel):
        future = Future()
        future.set_result(compile_here(parcel))
        return future


@pytest.fixture(autouse=True)
def project(tmp_path, cache, monkeypatch):
    for folder in "src", *FOLDERS:
        (tmp_path / "project" / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        text = f"#undef N\n#define N {text}\n" if isinstance(text, int) else text.replace("PROJECT", os.getcwd())
        Path(name).write_text(PRELUDE + text + KERNEL if name.endswith(".cu") else text + "\n")


def module(**settings):
    return wk.Module.from_file("src/k.cu", include_dirs=FOLDERS, **{"compiler": "nvrtc"} | settings)


def answer(**settings):
    """The kernel's N, and whether no compiler ran."""
    binary = module(**settings).kernel("k").compile("compute_80")
    return int(re.search(rb", 7(\d{8});", binary.image)[1]), binary.cached


def bundle(**settings):
    wk.build([module(**settings).kernel("k")], targets=["compute_80"], path="../o.wkb", executor=Here())


def bundled_answer(**settings):
    with wk.load("../o.wkb"):
        return answer(**settings)[0]


def bundle_serves(**settings):
    with wk.load("../o.wkb"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPKILN_NO_COMPILE", "1")
        patch.setenv("WARPKILN_CACHE_DIR", os.path.abspath("../empty"))
        try:
            return answer(**settings)[1]
        except wk.CompileError:
            return False


def assert_noticed(before, change, *, is_reused=True, **settings):
    write(before)
    assert [answer(**settings), answer(**settings)] == [(1, False), (1, is_reused)]
    bundle(**settings)
    assert bundle_serves(**settings) == is_reused
    change() if callable(change) else write(change)
    assert (answer(**settings)[0], bundled_answer(**settings)) == (2, 2)


QUESTIONS = {
    "comment": '#if __has_include /* a\n b */ ( /**/ "o.h")',
    "splice": "#if __has_\\\ninclude(<o\\\n.h>)",
    "digraph": '%: /**/ if __has_include("o.h")',
    "pasted name": "#if __has_include(QUOTE(PASTE(o, ).h))",
    "pasted operator": "#define NAME <o.h>\n#if JOIN(__has_, include)(NAME)",
    "pasted wrapper": "#define HAS(x) __has_include(<x.h>)\n#if JOIN(H, AS)(o)",
    "passed on": "#define HAS(x) __has_include(x)\n#define CALL(f, ...) f(__VA_ARGS__)\n#if CALL(HAS, QUOTE(o.h))",
    "redefined": '#define NAME "x.h"\n#undef NAME\n#define NAME "o.h"\n#if __has_include(NAME)',
    "absolute": '#define NAME "PROJECT/b/o.h"\n#if __has_include(NAME)',
    "after a quote": '#if 0\nit\'s\n#endif\nconst char* s = "/*";\n#if __has_include(<o.h>) /* */',
}


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
def test_a_file_that_is_asked_for_in_any_spelling_is_noticed(question):
    assert_noticed({"src/k.cu": f"{question}\n#define N 2\n#endif"}, {"b/o.h": ""})


INCLUDES = {
    "comment": '# /**/ include /* a\n b */ "h.h"',
    "splice": '#inc\\\nlude "h\\\n.h"',
    "digraph": "%:include <h.h>",
    "pasted": "#include QUOTE(PASTE(h, ).h)",
    "bracketed": "#define AT(x) <x.h>\n#include AT(h)",
    "absolute": '#define NAME "PROJECT/b/h.h"\n#include NAME',
}


@pytest.mark.parametrize("line", ["", '#/**/line 1 /**/ "made.cu"\n#line 1 "other.cu"\n'], ids=["plain", "renamed"])
@pytest.mark.parametrize("include", INCLUDES.values(), ids=INCLUDES)
def test_a_header_that_is_included_in_any_spelling_is_followed(include, line):
    assert_noticed({"src/k.cu": line + include, "b/h.h": ""}, {"b/h.h": 2})


CHANGES = {
    "shadowed beside a computed include": (
        {"src/k.cu": "#include <s/h.h>", "b/s/h.h": "#include QUOTE(i.h)", "a/i.h": ""},
        {"b/s/i.h": 2},
    ),
    "moved to another neighbour": (
        {"src/k.cu": "#include <h.h>", "a/h.h": '#include "i.h"', "a/i.h": 1, "b/i.h": 2},
        lambda: os.rename("a/h.h", "b/h.h"),
    ),
    "moved past the next": (
        {"src/k.cu": "#include <h.h>", "src/h.h": "#include_next <i.h>", "a/i.h": 1, "b/i.h": 2},
        lambda: os.rename("src/h.h", "a/h.h"),
    ),
    "a nearer next": ({"src/k.cu": "#include <h.h>", "src/h.h": "#include_next <h.h>", "b/h.h": 1}, {"a/h.h": 2}),
    "included by the toolkit": ({"src/k.cu": "#include <cuda/std/cstdint>"}, lambda: shadow("nv/target")),
}


def shadow(name):
    write({f"b/{name}": f"#include_next <{name}>\n#undef N\n#define N 2"})


@pytest.mark.parametrize(("before", "change"), CHANGES.values(), ids=CHANGES)
def test_a_header_that_moves_or_shadows_another_is_noticed(before, change):
    assert_noticed(before, change)


def test_a_line_directive_in_a_header_that_only_the_toolkit_includes_hides_nothing():
    target = '#include_next <nv/target>\n#line 1 "x"\n#include <h.h>\n#line 1 "y"\n#line 1 "z"'
    assert_noticed({"src/k.cu": "#include <cuda/std/cstdint>", "b/nv/target": target, "b/h.h": ""}, {"b/h.h": 2})


@pytest.mark.parametrize("name", ["cuda_runtime.h", "features.h"])
def test_a_header_that_shadows_one_of_nvccs_or_the_systems_is_noticed(name):
    write({"src/k.cu": ""})
    assert [answer(compiler="nvcc"), answer(compiler="nvcc")] == [(1, False), (1, True)]
    shadow(name)
    assert answer(compiler="nvcc") == (2, False)


def test_a_header_that_an_option_includes_or_names_is_followed():
    assert_noticed({"src/k.cu": "", "b/h.h": ""}, {"a/h.h": 2}, options=["-include", "h.h"])
    question = "#if __has_include(NAME)\n#define N 2\n#endif"
    assert_noticed({"src/k.cu": question}, {"a/o.h": ""}, options=["-DNAME=<o.h>"])


def test_a_name_that_only_the_compiler_knows_is_followed_or_the_build_is_not_reused():
    name = "QUOTE(PASTE(sm, __CUDA_ARCH__).h)"
    assert_noticed({"src/k.cu": f"#include {name}", "b/sm800.h": ""}, {"a/sm800.h": 2})
    shutil.rmtree("a")
    write({"src/k.cu": f'#line 1 "made.cu"\n#include {name}'})
    assert [answer(), answer()] == [(1, False), (1, True)]
    write({"b/sm800.h": 3})
    assert answer() == (3, False)
    os.unlink("b/sm800.h")
    question = f"#if __has_include({name})\n#define N 2\n#endif"
    assert_noticed({"src/k.cu": question}, {"b/sm800.h": ""}, is_reused=False)


def test_a_bundle_serves_the_same_headers_in_other_folders_or_none():
    write({"src/k.cu": "#include <s/h.h>\n#include <j.h>", "a/s/h.h": '#include "i.h"', "a/s/i.h": 1, "b/j.h": ""})
    bundle()
    os.rename("a/s", "b/s")
    assert bundle_serves()
    shutil.rmtree("b")
    assert bundle_serves()


NAMES = ["h0.h", "s/h1.h", "h1.h", "s/h2.h", "h2.h", "h3.h", "s/h3.h"]
SPELLINGS = [
    '#include "{}"',
    "#include <{}>",
    '%: /* c */ inc\\\nlude /* c */ "{}"',
    "#include QUOTE({})",
    "#undef NAME\n#define NAME <{}>\n#include NAME",
    '#line 1 "made.h"\n#include "{}"',
    '#if __has_include(QUOTE({0}))\n#include "{0}"\n#endif',
    "#if __has_include /**/ (<{}>)\nASKED\n#endif",
]


def random_header(rng, level):
    """It includes only headers of a later level, and adds its own mark to a sum."""
    later = [name for name in NAMES if int(name[-3]) > level]
    lines = [rng.choice(SPELLINGS).format(name) for name in rng.sample(later, min(len(later), 2))]
    return "\n".join([*lines, f"+ {rng.randrange(1, 10_000)}"]).replace("ASKED", f"+ {rng.randrange(1, 10_000)}")


def random_edit(rng):
    present = sorted(map(str, Path().rglob("*.h")))
    old, kind = rng.choice(present), rng.choice(["write", "add", "move", "move", "copy", "remove"])
    name = rng.choice(NAMES) if kind == "add" else old.partition("/")[2]
    new = old if kind == "write" else f"{rng.choice(['src', *FOLDERS])}/{name}"
    text = random_header(rng, int(name[-3])) if kind in ("write", "add") else Path(old).read_text()[:-1]
    if kind in ("move", "remove"):
        os.unlink(old)
    if kind != "remove":
        write({new: text})


def fresh_answer():
    """The sum of the marks, from a compile that no cache takes part in. None if a header is missing."""
    request = Request(Source.read("src/k.cu", include_dirs=FOLDERS), wk.target("compute_80"))
    try:
        return int(re.search(rb", 7(\d{8});", nvrtc.find().compile(request, os.path.abspath("src/k.cu")).image)[1])
    except wk.CompileError:
        return None


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_never_leave_a_stale_answer(seed):
    rng = random.Random(seed)
    write(
        {f"{folder}/{name}": random_header(rng, int(name[-3])) for name in NAMES for folder in rng.sample(FOLDERS, 1)}
    )
    write({"src/k.cu": f"constexpr int sum = 0\n{random_header(rng, -1)}\n;\n#define N sum"})
    for step in range(12):
        if (expected := fresh_answer()) is None:
            with wk.load("../o.wkb"), pytest.raises(wk.CompileError, match="cannot open"):
                answer()
            shutil.copytree("../good", ".", dirs_exist_ok=True)
            continue
        source = Source.read("src/k.cu", include_dirs=FOLDERS, compiler="nvrtc")
        if step % 3 == 0:
            bundle()
            survey = Survey(source)
            survey.follow_inputs(build(Request(source, wk.target("compute_80"), ("k",))).inputs)
            tuned = Headers.from_json(json.loads(json.dumps(survey.headers()._asdict()))), expected
            assert bundle_serves() and not tuned[0].change(source)
        assert [answer()[0], answer(), bundled_answer()] == [expected, (expected, True), expected]
        assert tuned[0].change(source) or tuned[1] == expected
        shutil.copytree(".", "../good", dirs_exist_ok=True)
        random_edit(rng)
