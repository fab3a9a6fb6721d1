"""Python functions as operators. The same function, applied to NumPy's arrays, gives the expected result."""

import dataclasses
import functools
import math
import operator
import warnings

import numpy as np
import pytest
import scipy.special
from backends import ALL_TYPES, assert_same, everywhere, is_float, numpy_type, on, places

import warpkiln as wk

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TYPES = (*ALL_TYPES, "float8_e4m3fn", "float8_e5m2")


def awkward(random, dtype, size=400):
    """Small values, the type's extremes, and for floats halves, zeros of both signs, infinities and NaNs."""
    dtype = numpy_type(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        wide = random.integers(limits.min, limits.max, size, dtype, endpoint=True)
        edges = np.array([limits.min, limits.max, limits.min + 1, limits.max - 1], dtype)
        return random.permutation(np.concatenate([wide, edges.repeat(25), random.integers(-9, 10, size).astype(dtype)]))
    edges = np.array([0.0, -0.0, np.inf, -np.inf, np.nan]).repeat(20)
    values = np.concatenate([random.normal(0, 30, size), edges, random.integers(-12, 13, size) / 2])
    return random.permutation(values > 0 if dtype.kind == "b" else values.astype(dtype))


FORMS = [f"({{}} {sign} {{}})" for sign in (*"+-*/%&|^<>", "//", "<<", ">>", "<=", "==", "!=", ">=")]
FORMS += [f"np.{name}({{}}, {{}})" for name in ("maximum", "minimum", "fmod", "logical_and", "logical_xor")]
FORMS += [f"np.{name}({{}})" for name in ("floor", "rint", "sqrt", "isnan", "sign", "square", "logical_not")]
FORMS += ["(-{})", "(~{})", "abs({})", "({} ** 2)", "np.where({}, {}, {})", "np.where({} > {}, {}, {})"]
FORMS += ["np.clip({}, -2, 7)", "divmod({}, {})[1]", "np.float32(0.1) * {}", "{}.astype('f4')", "{}.astype(bool)"]
LEAVES = ["a", "b", "c"] * 3 + ["2", "7", "(-3)", "0", "0.5", "(-0.1)", "True", "np.int16(300)", "np.uint8(3)"]


def random_source(random, inputs, depth):
    """An expression that NumPy takes, and that has an item in it."""
    while True:
        form = random.choice(FORMS)
        parts = [
            random_source(random, inputs, depth - 1) if depth and random.random() < 0.6 else random.choice(LEAVES)
            for _ in range(form.count("{}"))
        ]
        source = f"({form.format(*parts)})"
        try:
            with warnings.catch_warnings(action="ignore"):
                value = eval(source, {"np": np, **inputs})
        except (TypeError, ValueError, OverflowError, AttributeError, ZeroDivisionError, SyntaxError):
            continue
        # np.where alone wraps a Python integer round, which warpkiln refuses as NumPy's ufuncs do.
        wraps = form.startswith("np.where") and "(-3)" in parts[-2:] and value.dtype.kind == "u"
        if np.shape(value) == inputs["a"].shape and not wraps:
            return source


@pytest.mark.parametrize(("place", "seed"), places(*range(6), gpu=range(60)))
def test_random_functions_give_numpys_types_and_values(place, seed):
    random = np.random.default_rng([seed, len(place)])
    inputs = {name: awkward(random, random.choice(TYPES)) for name in "abc"}
    sources = [random_source(random, inputs, 2) for _ in range(8)]
    function = eval(f"lambda a, b, c: ({', '.join(sources)})", {"np": np})
    with on(place):
        found = wk.transform(function, *map(wk.asarray, inputs.values()))
        for source, got, expected in zip(sources, found, function(*inputs.values()), strict=True):
            print(source, [it.dtype for it in inputs.values()])
            assert_same(got, expected)


NO_DEVICE_FORM = {"isnat", "matmul", "matvec", "vecdot", "vecmat", "spacing"}
UFUNCS = sorted({it for it in vars(np).values() if isinstance(it, np.ufunc)}, key=lambda it: it.__name__)
UFUNCS = [it for it in UFUNCS if it.__name__ not in NO_DEVICE_FORM]


@pytest.mark.parametrize(("place", "dtype"), [it for it in places("float32", "int8", gpu=TYPES) if it[0] != "warp64"])
def test_every_ufunc_is_numpys(place, dtype):
    random = np.random.default_rng(0)
    a, b = awkward(random, dtype), awkward(random, dtype)
    cases = {}
    for ufunc in UFUNCS:
        operands = {
            "ldexp": lambda a, b: (a, (b > 0) * 3 - 1),
            "power": lambda a, b: (a, b if is_float(b.dtype) else b & 7),
        }
        chosen = operands.get(ufunc.__name__, lambda a, b, count=ufunc.nin: (a, b)[:count])
        for number in range(ufunc.nout):
            try:
                case = functools.partial(one_result, ufunc, chosen, number)
                cases[ufunc.__name__, number] = case, case(a, b)
            except TypeError:
                continue
    if not is_float(a.dtype):
        del cases["reciprocal", 0]  # NumPy's for 0 is whatever the processor makes of an infinity.
    if cases["nextafter", 0][1].itemsize < 4:
        del cases["nextafter", 0]
    assert len(cases) > 70

    # One struct takes many results, so that few kernels are built.
    while cases:
        batch = {}
        while cases and sum(max(it.itemsize, 4) for _, it in batch.values()) <= 48:
            batch.update([cases.popitem()])
        layout = np.dtype([(f"f{at}", it.dtype) for at, (_, it) in enumerate(batch.values())])
        with on(place):
            function = lambda a, b: tuple(case(a, b) for case, _ in batch.values())  # noqa: B023, E731
            found = wk.transform(function, wk.asarray(a), wk.asarray(b), dtype=layout).numpy()
        for field, (name, (_, expected)) in zip(layout.names, batch.items(), strict=True):
            tolerance = {1: 0.26, 2: 8e-3, 4: 1e-6, 8: 2e-15}[expected.itemsize] if is_float(expected.dtype) else 0
            if tolerance:
                got, expected = found[field].astype("f8"), expected.astype("f8")
                np.testing.assert_allclose(
                    got, expected, tolerance, tolerance * ("logadd" in name[0]) + 1e-44, err_msg=name[0]
                )
            else:
                np.testing.assert_array_equal(found[field], expected, name[0])


def one_result(ufunc, operands, number, a, b):
    results = ufunc(*operands(a, b))
    return results[number] if ufunc.nout > 1 else results


def accumulated(a, b):
    total = same = a * 2
    total += b
    total //= 3
    return same


OTHERS = {
    "select": lambda a, b: np.select([a > 5, b < 0], [a, b], -1),
    "round": lambda a, b: np.round(a, 1) + b.round(-1) + np.around(a),
    "nan_to_num": lambda a, b: np.nan_to_num(a, neginf=-1),
    "infinities": lambda a, b: np.isposinf(a) * 2 + np.isneginf(a),
    "like": lambda a, b: np.zeros_like(a) + np.ones_like(b, "u1") + np.full_like(b, 2.7),
    "clip": lambda a, b: np.clip(a, b, 3) + b.clip(-100_000, 9) + a.clip(max=1),
    "dtype": lambda a, b: np.where(a > 0, (a + b).dtype.type(1), np.finfo(a.dtype).min).astype(
        b.dtype == "i2" and "f8"
    ),
    "view": lambda a, b: np.where(a == a, a.view(np.uint32) >> 23, 0),
    "low byte": lambda a, b: np.where(a == a, a, 0).astype("f2").view("u2").astype("u1"),
    "astype": lambda a, b: np.clip(np.nan_to_num(a), -99, 99).astype("i1") + np.multiply(b, b, dtype="i4"),
    "in place": accumulated,
    "huge integers": lambda a, b: (b < 1 << 70) & (b > -(1 << 70)) & (b != 1 << 63) & (b.astype("u8") > -1),
    "signs": lambda a, b: b.astype("u8") < b.astype("i8") + 1,
    "powers": lambda a, b: a**0.5 + a**-1 + (b > 0) ** 2,
    "scalars first": lambda a, b: (np.float32(1) < a) + np.int8(2) * b + 2 ** (b & 3),
}


@pytest.mark.parametrize(("place", "name"), [it for it in places(*OTHERS) if it[0] != "warp64"])
def test_numpys_functions_and_methods(place, name):
    random = np.random.default_rng(0)
    a, b = awkward(random, "float32"), awkward(random, "int16")
    with on(place):
        assert_same(wk.transform(OTHERS[name], wk.asarray(a), wk.asarray(b)), OTHERS[name](a, b))


@everywhere
def test_scipys_error_function_and_sigmoid(place):
    x = np.linspace(-4, 4, 99, dtype="f4")
    function = lambda a: scipy.special.erf(a) + scipy.special.erfc(a / 2) * scipy.special.expit(a)  # noqa: E731
    with on(place):
        np.testing.assert_allclose(wk.transform(function, wk.asarray(x)).numpy(), function(x), atol=1e-6)


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_functions_compile_cleanly_for_other_targets(target):
    x = np.zeros((4, 4), "float32")
    plan = wk.transform.plan(lambda a, b: (np.exp(a / 0.5) ** 2.5 // 3, b // 7 << 2, a.astype("u1")), x.T, x.view("i4"))
    assert [kernel.compile(target).log for kernel in plan.kernels(target)] == [""]


SCALE = 2.0


@dataclasses.dataclass
class Settings:
    limit: float

    def __call__(self, a):
        return a * self.limit


def scaled(a):
    return a * SCALE


@everywhere
def test_whatever_a_function_reads_is_never_stale_and_compiles_nothing(place, monkeypatch, compiles):
    host, settings, table = np.float32([1, 2, 3]), Settings(0.0), {}
    with on(place):
        x, plan = wk.asarray(host), wk.transform.plan(scaled, wk.asarray(host))
        kernels = len(wk.transform._item_types), len(compiles)
        for value in 0.5, -3.0, 1e30, 7.25:
            monkeypatch.setitem(globals(), "SCALE", value)
            settings.limit = table["t"] = value
            functions = [
                scaled,
                settings,
                settings.__call__,
                functools.partial(lambda t, a: a * t, value),
                lambda a, t=value: a * t,
                lambda a: a * table["t"],
                lambda a: scaled(a),
                lambda a: a * math.copysign(abs(settings.limit), SCALE),
            ]
            for function in functions:
                assert_same(wk.transform(function, x), host * value)
            assert_same(plan(x), host * value)
        assert (len(wk.transform._item_types), len(compiles)) == kernels


def test_a_new_lambda_with_a_new_value_runs_no_layout(monkeypatch):
    x = np.arange(9, dtype="int32")
    call = lambda t: wk.transform(lambda a: np.where(a > t, a // t, np.iinfo(a.dtype).max), x)  # noqa: E731
    with wk.simulate("sm_90a"):
        call(2)
        monkeypatch.setattr(wk.Algorithm, "lay_out", None)
        assert_same(call(3), np.where(x > 3, x // 3, np.iinfo("int32").max))


def test_a_branch_on_a_captured_value_and_its_type_are_followed():
    x = np.int8([1, 2])
    with wk.simulate("sm_90a"):
        for t in 3, 0, 3.0, np.int32(3), True:
            function = lambda a: a * t if t else -a  # noqa: B023, E731
            assert_same(wk.transform(function, x), function(x))
        assert_same(wk.transform(lambda a: a + 100, x), x + 100)
        with pytest.raises(wk.ArgumentError, match=r"int8.*1000 out of bounds"):
            wk.transform(lambda a: a + 1000, x)


def test_a_function_longer_than_a_key_is_still_right():
    def long(a):
        for step in range(400):
            a = a * 3 + step
        return a

    x = np.arange(5, dtype="uint32")
    with wk.simulate("sm_90a"):
        assert_same(wk.transform(long, x), long(x))


POINTS = np.array(
    [(3, (0.5, 1), 2), (1, (2, 4), 1), (3, (1, -1), 0), (2, (0, 0), 5)], [("k", "u1"), ("xy", "f4", 2), ("w", "f2")]
)


@everywhere
def test_structs_by_field_and_from_tuples(place):
    with on(place):
        points = wk.asarray(POINTS)
        length = lambda a: a["xy"][..., 0] * a["w"] + a["xy"][..., -1]  # noqa: E731
        assert_same(wk.transform(length, points), length(POINTS))
        assert_same(wk.sort(points, less=lambda a, b: a["k"] < b["k"]), POINTS[np.argsort(POINTS["k"], kind="stable")])
        assert_same(wk.reduce(points, lambda a, b: np.where(b["w"] > a["w"], b, a)), POINTS[3])
        summed = wk.scan(points, lambda a, b: (a["k"] + b["k"], a["xy"], np.maximum(a["w"], b["w"]))).numpy()
        assert (summed["k"].tolist(), summed["w"].tolist(), summed["xy"][3].tolist()) == (
            [3, 4, 7, 9],
            [2, 2, 2, 5],
            [0.5, 1],
        )


@everywhere
def test_a_tuple_is_a_state_for_softmax_in_one_pass(place):
    def merged(a, b):
        (top, total), (other_top, other_total) = a, b
        new = np.maximum(top, other_top)
        return new, total * np.exp(top - new) + other_total * np.exp(other_top - new)

    x = np.random.default_rng(0).normal(0, 30, (5, 3000)).astype("f4")
    with on(place):
        found = wk.reduce(wk.asarray(x), merged, axis=1, transform=lambda a: (a, np.ones_like(a))).numpy()
    np.testing.assert_allclose(found["f0"] + np.log(found["f1"]), scipy.special.logsumexp(x, 1), 1e-6)


@everywhere
def test_a_tuple_gives_several_arrays(place):
    x = np.arange(-5, 6, dtype="int16")
    with on(place):
        out = wk.empty(x.shape, "float64")
        quotients, left = wk.transform(lambda a: divmod(a, 4), wk.asarray(x), out=(None, out))
        assert left is out
        assert_same(quotients, x // 4)
        assert_same(left, (x % 4).astype("f8"))
        (only,) = wk.transform(lambda a: (a,), wk.asarray(x))
        assert_same(only, x)


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.bitwise_xor, np.logical_and, np.logical_xor, np.gcd])
def test_a_ufunc_as_op_is_its_reduce_and_accumulate(ufunc):
    x = np.int8([120, 90, 60, 0, -30, 100])
    with wk.simulate("sm_90a"):
        assert_same(wk.reduce(x, ufunc), ufunc.reduce(x))
        assert_same(wk.scan(x, ufunc), ufunc.accumulate(x))
        assert_same(wk.reduce(x, operator.add), x.sum(dtype="int8"))


def test_predicates_are_functions_too():
    x, limit = np.int32([-1, 1, 5, 0, 2]), 3
    with wk.simulate("sm_90a"):
        values, count = wk.select(x, lambda a: (0 < a) & (a < limit))  # noqa: SIM300
        assert values[: count[0]].tolist() == [1, 2]
        values, sizes = wk.partition(x, lambda a: a % 2, "a > t", params={"t": 0})
        assert (values.tolist(), sizes.tolist()) == ([-1, 1, 5, 2, 0], [3, 1, 1])


def escaped():
    kept = []
    wk.transform(lambda a: kept.append(a) or a, X)
    wk.transform(lambda a: a + kept[0], X)


X = np.float32([1, 2])
REFUSED = [
    (r"np.where\(a > 0, a, 0\)", lambda: wk.transform(lambda a: a if a > 0 else 0, X)),
    (r"\(0 < a\) & \(a < 2\)", lambda: wk.select(X, lambda a: 0 < a < 2)),
    (r"keep: .*\(a < 0\) \| \(a > 2\)", lambda: wk.select(X, lambda a: a < 0 or a > 2)),
    (r"np.maximum\(a, b\)", lambda: wk.scan(X, max)),
    ("put each comparison in parentheses", lambda: wk.select(X, lambda a: 0 & a)),
    (r"write np.exp\(a\) for math.exp\(a\)", lambda: wk.transform(math.exp, X)),
    (r"write a.astype\(np.float32\)|a.astype\(np.float32\) for", lambda: wk.transform(lambda a: np.float64(a), X)),
    ("use wk.take", lambda: wk.transform(lambda a: X[a], X)),
    ("np.sum is not available", lambda: wk.transform(lambda a: a / np.sum(a), X)),
    ("np.add.reduce is not available", lambda: wk.transform(np.add.reduce, X)),
    ("np.exp with out= is not available", lambda: wk.transform(lambda a: np.exp(a, out=a), X)),
    ("the ufunc spacing has no counterpart", lambda: wk.transform(np.spacing, X)),
    (r"shape \(2,\); give a larger one to transform as an input", lambda: wk.transform(lambda a: a * X, X)),
    ("uses a list as a value", lambda: wk.transform(lambda a: [a, a], X)),
    ("returns None", lambda: wk.transform(lambda a: None, X)),
    ("called with 1 argument: missing a required argument: 't'", lambda: wk.transform(lambda a, t: a, X)),
    ("params are for C\\+\\+ expressions", lambda: wk.transform(lambda a: a, X, params={"t": 1})),
    ("no such field: its fields are k, xy, w", lambda: wk.transform(lambda a: a["z"], POINTS)),
    (r"take a part, as in a\['k'\]", lambda: wk.transform(lambda a: a + 1, POINTS)),
    ("needs a tuple of 3 values, got 2", lambda: wk.scan(POINTS, lambda a, b: (a["k"], b["k"]))),
    ("no negative powers of integers", lambda: wk.transform(lambda a: a**-1, X.view("i4"))),
    ("np.subtract is not", lambda: wk.reduce(X, np.subtract)),
    ("out is int32, which cannot hold results of float32", lambda: wk.transform(abs, X, out=np.zeros(2, "i4"))),
    ("used outside the call", escaped),
]


@pytest.mark.parametrize(("message", "call"), REFUSED, ids=[message for message, _ in REFUSED])
def test_what_cannot_be_traced_is_refused_with_what_to_write(message, call):
    with wk.simulate("sm_90a"), pytest.raises(wk.ArgumentError, match=message):
        call()


def test_nan_to_num_cleans_bfloat16_as_torch_does():
    import torch

    x = torch.tensor([1.5, math.nan, math.inf, -math.inf], dtype=torch.bfloat16)
    with wk.simulate("sm_90a"):
        assert torch.equal(wk.transform(lambda a: np.nan_to_num(a), x), x.nan_to_num())


def test_torchs_spelling_is_refused_with_numpys():
    import torch

    x, scale = torch.ones(2), torch.tensor(2.0)
    with wk.simulate("sm_90a"):
        assert wk.transform(lambda a: (scale * a + (scale - a)) * (scale > a) / (scale / a), x).tolist() == [1.5, 1.5]
        with pytest.raises(wk.ArgumentError, match=r"torch's exp cannot take an item.*np\.exp"):
            wk.transform(lambda a: torch.exp(a), x)
        with pytest.raises(AttributeError, match=r"write a\.astype"):
            wk.transform(lambda a: a.float(), x)


def test_a_functions_own_error_reaches_the_caller():
    with wk.simulate("sm_90a"), pytest.raises(KeyError, match="missing"):
        wk.transform(lambda a: a * {}["missing"], X)
