"""Device-wide algorithms, in families. Each is a Python file that lays out a call, and a `.cuh` file of kernels."""

from .calls.protocol import Algorithm, Plan
from .compaction.partition import partition
from .compaction.runs import runs
from .compaction.select import select
from .folds.bincount import bincount
from .folds.by_key import reduce_by_key
from .folds.histogram import histogram
from .folds.reduce import argmax, argmin, reduce
from .folds.scan import scan
from .maps.take import take
from .maps.transform import transform
from .ordering.searchsorted import searchsorted
from .ordering.sort import argsort, sort
from .ordering.topk import topk

__all__ = [
    "Algorithm",
    "Plan",
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "histogram",
    "partition",
    "reduce",
    "reduce_by_key",
    "runs",
    "scan",
    "searchsorted",
    "select",
    "sort",
    "take",
    "topk",
    "transform",
]
