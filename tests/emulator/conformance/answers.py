"""What is kept of the GPU's results: a digest of those that must be exact, and the values of the others."""

import functools
import hashlib
from pathlib import Path

import numpy as np

from . import instructions, matrices

FOLDER = Path(__file__).parent / "answers"
# How many of each result's columns are kept. Division needs every pair of edges.
INEXACT = {it.name: 512 if len(it.sources) == 1 else None for it in instructions.APPROXIMATE}
INEXACT |= {it.rounded.name: None for it in matrices.SUMS}


def digest(result):
    return hashlib.sha256(result.tobytes()).hexdigest()[:10]


def sample(name, result):
    return result[..., : INEXACT[name]]


@functools.cache
def digests(suite):
    lines = (FOLDER / f"{suite}.txt").read_text().splitlines()
    return {name: it for it, name in (line.split(" ", 1) for line in lines)}


@functools.cache
def values():
    with np.load(FOLDER / "inexact.npz") as file:
        return dict(file)


def differing(suite, results):
    """The names of the results that should be the recorded ones to the bit, and are not."""
    return [name for name, it in results.items() if name not in INEXACT and digest(it) != digests(suite)[name]]


def write(results_by_suite):
    FOLDER.mkdir(exist_ok=True)
    inexact = {}
    for suite, results in results_by_suite.items():
        lines = [f"{digest(results[name])} {name}\n" for name in sorted(results) if name not in INEXACT]
        (FOLDER / f"{suite}.txt").write_text("".join(lines))
        inexact |= {name: sample(name, results[name]) for name in sorted(results) if name in INEXACT}
    np.savez_compressed(FOLDER / "inexact.npz", **inexact)
