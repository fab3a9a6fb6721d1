"""What 0.1 stored names files of the algorithms that have since moved, or changed and kept their interface."""

from __future__ import annotations

from typing import Any

_FAMILIES = [["warpkiln", f"algorithms/{family}"] for family in ("folds", "compaction", "ordering", "maps")]
# A header's digest then, and now. The kernels that were built from it then still serve today's layouts: they have the
# same names, parameters and results. An edit ends the match, until someone has checked that and entered the new digest.
_STILL_SERVES = {
    "c7ea3dd77d3f46861879ecbf16f3e684": "9f420821fa5d37053ffc01a1b6605405",  # folds.cuh
    "9dca192c61fff348ddfd7304c97075c9": "c48471096c04bede94fbd08c2c070f91",  # memory.cuh
    "8c340c2669edc5ae3b2aa79f75ee0c9d": "32d3322ab5e6be6f88935ba999f59c53",  # network.cuh
    "ba0f3303fa83f0919dae420fa58fc610": "5748a955d7cc1be4aed904b587eb4f29",  # order.cuh
    "7e2780601b164e08e436fa5bdb718480": "d97df8ebd22be376bd619e93ebfb80a1",  # prefix.cuh
    "ce68fe60a5e6e4f19c41e5ba194f3fe4": "780c3052107d4c0b084a3e85885d9490",  # scan_tile.cuh
    "a5d90f5f4de20d4921461f4302251c9a": "95b6e4d4de31b7458779bbbc1451003c",  # segments.cuh
    "c5e2a793bc928a92f12d13f0e1b696e2": "a93a5cd8a0c8300960c49cdd95c9d8e4",  # team_reduce.cuh
    "82ae6c9f0c456d2f55b25ded62253c35": "068e250f497f8ba8ffbb5e4a59dfdfc6",  # warp.cuh
    "b6577551ceb975640706dda691f7c9e0": "8202bfea334d5c4052e28ca751dec51a",  # histogram.cuh
    "0d6b92c818dad3b56b05546858a92eef": "645855f6ab18fd9b3937b252d6c5688a",  # partition.cuh
    "c7a0efb82d3a5ce3290f4aa40ef04613": "9b1825f885e1ab28b9c2fcaab8f84e54",  # reduce.cuh
    "3e04b62c65cc1f48d0b7dbcb6b459074": "240d3180218d893df2a4e2c454ec9a5e",  # runs.cuh
    "997f6bf4305f35e78545f7223ef81cdf": "bd376310b89305de32dcca81066affb2",  # scan.cuh
    "5b9371226a29adf190eed8042d1ce960": "de01202b5ed336b04029056d7bb25cbc",  # searchsorted.cuh
    "9600d0307626e55b5e20230960699c34": "282b1f7a3a17ce4f190aaa47931db379",  # select.cuh
    "0b9bcbf8e5efa1bccfd132736f24a8dc": "d75e302773f465038e06c6e876993692",  # sort.cuh
    "230fa295640866f9c60464980be97d9b": "c22e811cedf9b5fb77b7058ae9c3ea2f",  # sort_merge.cuh
    "48c333a3e741b1015b41058e28354a98": "a76a84ad252a2b57ccfbcd59d7c613b6",  # sort_radix.cuh
    "85322b23ce4cfeb2d1f207e2d85ddcda": "afa5290e8ebad6bf46ac05ac77046bf9",  # topk.cuh
    "29a8b87b47cddf9036981b8893dcb86e": "4fbfd603d3bf16901cae74607f40be9b",  # topk_large.cuh
    "9017c5772a03b7173ab41fac7c8cb02e": "40fba03d713e1baf756f55a277a93eab",  # transform.cuh
}


def include_dirs(recorded: list[Any]) -> list[Any]:
    return [*recorded, *_FAMILIES] if recorded == [["warpkiln", "algorithms"]] else recorded


def header(digest: str) -> str:
    return _STILL_SERVES.get(digest, digest)
