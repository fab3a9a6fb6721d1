"""Runs cases on the GPU. A fault spoils its process, so the cases after it go to a new one."""

import concurrent.futures
import multiprocessing
import os

import warpkiln as wk

from . import copies, instructions, matrices

SUITES = {"instructions": instructions.CASES, "matrices": matrices.CASES, "copies": copies.CASES}


def run_until_failure(share):
    """The results by suite and name, any failure, and the part of `share` that is left."""
    results = {}
    for done, (suite, number) in enumerate(share, 1):
        case = SUITES[suite][number]
        try:
            results |= {(suite, name): it for name, it in case.run().items()}
        except wk.Error as error:
            return results, [f"{case.name}: {error}"], share[done:]
    return results, [], []


def run_all():
    """The results of each suite by name, and the failures."""
    everything = [(suite, number) for suite, cases in SUITES.items() for number in range(len(cases))]
    workers = min(os.cpu_count(), 14)
    shares, results, failures = [everything[i::workers] for i in range(workers)], {it: {} for it in SUITES}, []
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(workers, context, max_tasks_per_child=1) as pool:
        while shares:
            outcomes, shares = list(pool.map(run_until_failure, shares)), []
            for found, failed, left in outcomes:
                for (suite, name), it in found.items():
                    results[suite][name] = it
                failures += failed
                shares += [left] if left else []
    return results, failures
