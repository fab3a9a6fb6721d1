"""Kernels and access patterns, with what Nsight Compute counted for them on a Hopper GPU.

`PYTHONPATH=tests python -m profiling.nsight` records counts.json again. It needs ncu, and the right to use it.
"""

from pathlib import Path

COUNTS = Path(__file__).with_name("counts.json")
METRICS = {
    "global_sectors": "memory_l2_theoretical_sectors_global",
    "ideal_global_sectors": "memory_l2_theoretical_sectors_global_ideal",
    "shared_wavefronts": "memory_l1_wavefronts_shared",
    "ideal_shared_wavefronts": "memory_l1_wavefronts_shared_ideal",
    "local_sectors": "memory_l2_theoretical_sectors_local",
}
