"""What a type checker makes of the results."""

import subprocess
import sys

PROGRAM = """
from typing import Any, assert_type
import numpy as np
import warpkiln as wk

class Tensor:  # As much of torch's as tells it apart. Reading torch's own annotations takes minutes.
    def detach(self) -> "Tensor": ...

class Parameter(Tensor): ...

Host = np.ndarray[Any, np.dtype[Any]]

def use(x: Tensor, weight: Parameter, host: np.ndarray[tuple[int], np.dtype[np.int8]], own: wk.Array) -> None:
    assert_type(wk.reduce(x, np.maximum, axis=(0, 1), workspace=own), Tensor)
    assert_type(wk.scan(weight), Tensor)
    assert_type(wk.argsort(host, index_dtype="int32"), Host)
    assert_type(wk.take(own, x), wk.Array)
    assert_type(wk.topk(x, 3), tuple[Tensor, Tensor])
    assert_type(wk.sort(x, descending=True), Tensor)
    assert_type(wk.sort(x, x), tuple[Tensor, Tensor])
    assert_type(wk.reduce_by_key(x, x)[1], Tensor)
    assert_type(wk.transform("a + b", x, 2), Tensor)
    assert_type(wk.transform(lambda a, b: np.exp(a / b), x, x), Tensor)
    assert_type(wk.transform(lambda a: (a, a), x), tuple[Tensor, ...])
    assert_type(wk.scan.plan(x, axis=0), wk.Plan)
    wk.scan(x, axes=0)
"""


def test_a_tensor_in_is_a_tensor_out(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-torch.*,jax.*,cuda.*,rich.*,typer.*]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--disable-error-code=empty-body", "program.py"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert {line.split(":")[1] for line in lines if ": error:" in line} == {str(PROGRAM.count("\n"))}, lines
