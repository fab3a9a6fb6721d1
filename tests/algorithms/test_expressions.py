"""C++ expressions give NumPy's answer, or are refused with the remedy."""

import re

import numpy as np
import pytest
from backends import assert_same, everywhere, on

import warpkiln as wk
from warpkiln.algorithms.calls.slips import Text

SLIPS = {
    "comment in C": [
        "a // 10",
        "a//b",
        "(a + 1) // 2 * t",
        "a // 10 // tens",
        "a // 2 > 0 ? a : b",
        "a // (t + 1)",
        "a // -3",
        "a // max(b, 1)",
        "a.x // b.y",
        "(a // 2) + 1",
        "a // 10 /* tens */",
    ],
    "write !": [
        "~(a > 0)",
        "~flag",
        "~((a > 0) & (b > 0))",
        "~isnan(a)",
        "b & ~(a == 1)",
        "~a.ok",
        "~ (!a)",
        "~(a < 0 || b)",
    ],
    "chain of comparisons": [
        "0 < a < 2",
        "a == b == t",
        "(0 <= a + 1 <= t) * b",
        "0 < a != 5",
        "t > a.x > 0",
        "abs(a) < b < abs(t)",
    ],
    r"write \(a & 1\) == 0": ["a & 1 == 0", "a | b > 3", "0 != a ^ t"],
    "negates only the left side": ["not a > 0", "b and not a == 1"],
    "several values": ["a, b", "(a + 1, a - 1)", "a; b"],
    r"write pow\(a, 2\)": ["a ** 2", "(a + 1)**b"],
}
MEANT = [
    *(
        "a * 2 // double it",
        "a + 1 // increment",
        "a // 10 percent of it",
        "a + // the offset\n b",
        "a // TODO: check b",
    ),
    *("// a\n a", "a /* 0 < a < 2 */", "a // see max(a, b) above", "a //", "a // float", "a + 1;", "a // a is in cm."),
    *("~a", "~(a & b)", "~(a > 0 ? a : b)", "~(flag + 1)", "~a.x", "~int(a > 0)", "~-flag"),
    *(
        "a > 0 && a < 2",
        "a > 0 & a < 2",
        "(0 < a) < b",
        "a < 0 != b < 0",
        "a > 0 == flag",
        "a > 0 == 1",
        "a << 1 < b >> 1",
    ),
    *(
        "static_cast<int>(a) > 0",
        "wk::max<wk::i64>(a, b) < t",
        "a < b ? a > t : b > t",
        "max(a < b, b > t)",
        "a > 0 & flag",
    ),
    *("{a, b}", "Item0{a.x, b.y}", "not (a > 0)", "not a", "a * *(&b)", "a.x = 1, a", "a < 1e-3", "'<' < a"),
    "[&] { int x = a, y = b; return x; }()",
]


def checked(source):
    Text(source, "expression", ["a", "b", "t", "flag"], ["flag", ".ok"]).check()


@pytest.mark.parametrize(("message", "source"), [(message, it) for message, each in SLIPS.items() for it in each])
def test_what_can_only_be_a_slip_is_refused(message, source):
    with pytest.raises(wk.ArgumentError, match=message):
        checked(source)


def test_real_comments_and_real_cpp_pass():
    assert [checked(source) for source in MEANT] == [None] * len(MEANT)


X = np.int32([-1, 1, 5])


@pytest.mark.parametrize(
    "call",
    [
        lambda: wk.transform("a // 10", X),
        lambda: wk.select(X, "~(a > 0)"),
        lambda: wk.partition(X, "a < 0", "0 < a < 2"),
        lambda: wk.reduce(X, transform="a // t", params={"t": 2}),
        lambda: wk.scan(X, "a + b // 2"),
        lambda: wk.sort(X, less="a // 2 < b // 2"),
    ],
)
def test_every_place_for_an_expression_checks_it(call):
    with wk.simulate("sm_90a"), pytest.raises(wk.ArgumentError, match="give a Python function instead of"):
        call()


def test_a_comment_changes_neither_value_nor_type():
    x = np.int8([100, 3])
    with wk.simulate("sm_90a"):
        assert_same(wk.transform("a * a /* signed */ // not as an int", x), x * x)
        assert_same(wk.transform("a & !a /* 1 */", x > 5), np.zeros(2, bool))


BIG = (1 << 24) + 1
PARAMETERS = [
    ("a > t", X, np.uint32(0)),
    ("a + t", np.int8([-1, 1]), np.uint32(0)),
    ("a > t", np.uint32([0, 1 << 31]), np.int8(-1)),
    ("a > t", np.int64([-1, 1 << 62]), np.uint64((1 << 62) - 1)),
    ("a < t", np.uint64([1 << 63, 1 << 61]), np.int64((1 << 61) + 1)),
    ("a + t", np.int64([-1, 7]), np.uint64(0)),
    ("a > t", np.int32([BIG, 0]), np.float32(BIG - 1)),
    ("a < t", np.float32([BIG - 1, 0]), np.int32(BIG)),
    ("a < t", np.int8([100, -100]), 1000),
]


@pytest.mark.parametrize(("expression", "a", "t"), PARAMETERS)
def test_typed_parameters_follow_numpy(expression, a, t):
    with wk.simulate("sm_90a"):
        assert_same(wk.transform(expression, a, params={"t": t}), eval(expression))


MIXED = np.array([(1, -1, [2, 3]), (0, 5, [4, 5])], [("u", "u4"), ("i", "i4"), ("big", "u8", 2)])
BYTES = np.int8([-100, 3, 100])
REFUSED = {
    r"is uint64, and no type of C\+\+ holds both": lambda: wk.select(X, "abs(a) < t", params={"t": np.uint64(1 << 63)}),
    "which is uint32, with a negative number": lambda: wk.select(X.view("u4"), "a > -1"),
    "a.u, which is uint32, with a negative": lambda: wk.select(MIXED, "a.i > 0 && (a.u + 1) > -1"),
    r"a.big\[1\], which is uint64, with a negative": lambda: wk.transform("max(-1, a.big[1])", MIXED),
    "no integer of 64 bits can hold; pass it as a float": lambda: wk.select(X * 0.5, "a < t", params={"t": 1 << 70}),
    "1000, which the result's int8 cannot hold": lambda: wk.transform("a + t", BYTES, params={"t": 1000}),
    "-1000, which the result's int8": lambda: wk.transform("min(a, t)", BYTES, params={"t": -1000}),
    "300, which the result's int8": lambda: wk.transform("a < t ? t : a", BYTES, params={"t": 300}),
    "which the result's int32 cannot hold": lambda: wk.reduce(X, transform="a * t", params={"t": 1 << 40}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cpp_would_wrap_round_is_refused(message):
    with wk.simulate("sm_90a"), pytest.raises(wk.ArgumentError, match=message):
        REFUSED[message]()


def edges(dtype):
    limits = np.iinfo(dtype)
    return [it for it in (limits.min, -1, 0, 1, limits.max // 2 + 1, limits.max - 1, limits.max) if it >= limits.min]


COMPARISONS = ["a < b", "a <= b", "a == b", "b != (a)", "b < a", "a /* or */ >= b", "b >= a"]
AS_BITS = " | ".join(f"({it}) << {bit}" for bit, it in enumerate(COMPARISONS))


def as_bits(a, b):
    return sum(it << bit for bit, it in enumerate([a < b, a <= b, a == b, b != a, b < a, a >= b, b >= a]))


@pytest.mark.parametrize(("unsigned", "signed"), [("u4", "i1"), ("u8", "i8")])
def test_fields_of_mixed_signs_compare_as_pythons_integers_do(unsigned, signed):
    pairs = [(a, b) for a in edges(unsigned) for b in edges(signed)]
    x = np.array(pairs, [("u", unsigned), ("i", signed)])
    source = "{" + re.sub(r"\bb\b", "a.i", re.sub(r"\ba\b", "a.u", f"{AS_BITS}, min(a, b), max(b, a)")) + "}"
    with wk.emulate("sm_90a"):
        found = wk.transform(source, x, dtype=[("bits", "i4"), ("min", "i8"), ("max", "u8")])
    assert found.tolist() == [(as_bits(a, b), min(a, b), max(a, b)) for a, b in pairs]


def test_uint64_compares_exactly_with_signed_inputs_and_parameters():
    pairs = [(a, b) for a in edges("u8") for b in edges("i8")]
    a, b = np.array([it for it, _ in pairs], "u8"), np.array([it for _, it in pairs], "i8")
    with wk.emulate("sm_90a"):
        assert wk.transform(f"T({AS_BITS})", a, b).tolist() == [as_bits(*it) for it in pairs]
        assert_same(wk.transform("a > b && a > -1 ? a : b", a, b), np.where(a > b, a, b))
        assert wk.transform(AS_BITS, a, params={"b": np.int8(-1)}).tolist() == [as_bits(it, -1) for it in a.tolist()]
        assert_same(wk.transform("a < t", b, params={"t": np.uint64(1 << 63)}), np.ones(len(b), bool))


def test_a_sum_of_mixed_signs_compares_as_numpys_and_a_parameter_may_change_its_sign():
    source = "{a.u + 2 * a.i < 0, a.u + 2 * a.i < a.big[0], a.big[1] > t, a.i < 0 != a.u < 1}"
    u, i, big = (MIXED[name] for name in MIXED.dtype.names)
    with wk.emulate("sm_90a"):
        for t in 4, -1:
            found = wk.transform(source, MIXED, params={"t": t}, dtype="?,?,?,?")
            expected = u + 2 * i < 0, u + 2 * i < big[:, 0], big[:, 1] > t, (i < 0) != (u < 1)
            assert found.tolist() == list(zip(*expected, strict=True))


def test_minus_one_is_the_largest_unsigned_value_to_an_equality():
    with wk.emulate("sm_90a"):
        assert wk.transform("a == -1", np.uint32([0, 0xFFFFFFFF])).tolist() == [False, True]
        assert wk.transform("-1 != a", np.uint64([0xFFFFFFFF, (1 << 64) - 1])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("expression", "a", "t", "expected"),
    [
        ("min(a, t)", BYTES, 1000, BYTES),
        ("a > t ? t : a", BYTES, 1000, BYTES),
        ("a * 200 / t", BYTES, 1000, np.int8([-20, 0, 20])),
        ("a + t", np.uint32([1, 5]), -1, np.uint32([0, 4])),
    ],
)
def test_a_parameter_need_not_fit_the_result_if_the_value_can(expression, a, t, expected):
    with wk.emulate("sm_90a"):
        assert_same(wk.transform(expression, a, params={"t": t}), expected)


def test_a_parameter_that_fitted_once_is_checked_again():
    with wk.simulate("sm_90a"):
        for t in 100, 200:
            assert wk.transform("a + t", np.int8([-100]), params={"t": t}).tolist() == [t - 100]
        for t in 256, -257, -(1 << 63):
            with pytest.raises(wk.ArgumentError, match="cannot hold"):
                wk.transform("a + t", np.int8([1]), params={"t": t})
        assert wk.transform("a + t", np.int8([1]), params={"t": 256}, dtype="int16").tolist() == [257]


@everywhere
def test_any_byte_but_zero_is_true(place):
    flags = np.tile(np.uint8([0, 2, 1, 255, 0, 4, 128]), 300).view(bool)
    clean = flags.view("u1") != 0
    with on(place):
        x = wk.asarray(flags.view("u1"))
        x = wk.Array(
            x.__warpkiln_array__()._replace(dtype=wk.asarray(clean).__warpkiln_array__().dtype), x.device, bool
        )
        assert_same(wk.scan(x), clean.cumsum())
        assert_same(wk.scan(x, "xor"), np.bitwise_xor.accumulate(clean))
        assert_same(wk.argmax(x), np.argmax(clean))
        assert_same(wk.transform("a + 1", x), clean + 1)
        assert_same(wk.transform(lambda a: ~a, x), ~clean)
        assert_same(wk.select(x, "a == 1")[1], [clean.sum()])
        assert_same(wk.runs(x)[2], [1200])
        assert_same(wk.histogram(x, 2, (0, 2)), np.bincount(clean))
        assert_same(wk.bincount(x, 2), np.bincount(clean))


@everywhere
def test_a_narrower_out_only_stores_the_result(place):
    x, large = np.float64([1e8 + 1, -1e8]), np.int64([1 << 32, 5])
    with on(place):
        assert wk.reduce(wk.asarray(x), out=wk.empty((), "f4")).numpy() == 1
        assert wk.scan(wk.asarray(x), out=wk.empty(2, "f4")).numpy()[1] == 1
        assert wk.reduce.plan(wk.asarray(x), out=wk.empty((), "f4"))(wk.asarray(x)).numpy() == np.float32(1)
        assert wk.reduce(wk.asarray(x), "a + b", init=0, out=wk.empty((), "f4")).numpy() == 1
        assert wk.reduce(wk.asarray(large), "max", out=wk.empty((), "i4")).numpy() == 0
        assert wk.reduce(wk.asarray(np.int32([BIG, 1 - BIG])), out=wk.empty((), "f4")).numpy() == 1
        assert wk.reduce(wk.asarray(x), dtype="f4").numpy() == x.sum(dtype="f4") == 0


@everywhere
@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("i8", 1_700_000_000_000_000_100, 1_700_000_000_000_004_100), ("u8", 0, 1 << 62), ("i8", -(1 << 60) - 1, 1 << 60)],
)
def test_large_integer_bounds_are_exact(place, dtype, low, high):
    x = np.array(
        [max(bound + step, np.iinfo(dtype).min) for bound in (low, high) for step in range(-2500, 2500)], dtype
    )
    with on(place):
        assert_same(wk.histogram(wk.asarray(x), 4, (low, high)), np.histogram(x, 4, (low, high))[0])
