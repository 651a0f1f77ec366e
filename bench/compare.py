"""Runs the comparisons and prints ratios with their spread.

A shared machine's speed drifts by far more than the differences that matter here. So where one
thread's CPU time is compared, the variants run side by side on one CPU, in turns of 30
milliseconds, and the ratio is the median over the rounds. The others take turns run by run, and the
ratio is that of the best results, since noise only ever adds. The spread is the range of the ratios
within each round, or its middle half if there are many.
"""
import argparse
import ctypes
import os
import statistics
import struct
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from comparisons import Catalogue, Comparison, Variant

TURN_NS = 30_000_000


Round = dict[str, float]


def variants_of(comparison: Comparison, number: int) -> list[Variant]:
    """In another order for each round."""
    variants = [Variant("", comparison.baseline), *comparison.variants]
    first = number % len(variants)
    return variants[first:] + variants[:first]


def measure_in_turns(comparison: Comparison, rounds: int) -> list[Round]:
    results: list[Round] = []
    deadline = time.monotonic() + comparison.seconds
    while len(results) < rounds or time.monotonic() < deadline:
        results.append({variant.name: comparison.meter.measure(variant.command)
                        for variant in variants_of(comparison, len(results))})
    return results


def ask_for_long_turns() -> None:
    """For this thread and what it starts, so that refilling the caches is a small part of a turn.
    Kernels before 6.12 keep their few milliseconds."""
    sched_setattr = {"x86_64": 314, "aarch64": 274}[os.uname().machine]
    attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_BATCH, 0, os.nice(0), 0, TURN_NS, 0, 0)
    ctypes.CDLL(None).syscall(sched_setattr, 0, attributes, 0)


def measure_side_by_side(comparison: Comparison, rounds: int) -> list[Round]:
    cpus = sorted(os.sched_getaffinity(0))[:2]

    def measure_on(cpu: int, variant: Variant) -> float:
        os.sched_setaffinity(0, [cpu])  # of this thread, and so of what it starts
        ask_for_long_turns()
        return comparison.meter.measure(variant.command)

    def one_round(number: int) -> Round:
        variants = variants_of(comparison, number)
        with ThreadPoolExecutor(len(variants)) as pool:
            values = pool.map(measure_on, [cpus[number % len(cpus)]] * len(variants), variants)
            return dict(zip((variant.name for variant in variants), values))

    results: list[Round] = []
    with ThreadPoolExecutor(len(cpus)) as pool:
        while len(results) < rounds:
            results += pool.map(one_round, range(len(results), len(results) + len(cpus)))
    return results


def ratios_of(name: str, rounds: list[Round]) -> list[float]:
    return [result[name] / result[""] for result in rounds]


def summarize(comparison: Comparison, rounds: list[Round]) -> Round:
    best = {name: min(result[name] for result in rounds) for name in rounds[0]}
    if not comparison.is_side_by_side:
        return best
    return {name: best[""] * statistics.median(ratios_of(name, rounds)) for name in best}


def spread(ratios: list[float]) -> str:
    ends = statistics.quantiles(ratios, n=4) if len(ratios) > 8 else ratios
    return f"({min(ends):.2f} to {max(ends):.2f})"


def verdict(variant: Variant, summary: Round) -> str:
    if not variant.target:
        return ""
    is_met = summary[variant.name] <= variant.target.limit(summary)
    return f"  target {variant.target.text}: {'met' if is_met else 'MISSED'}"


def compare(comparison: Comparison, count: int) -> None:
    measure = measure_side_by_side if comparison.is_side_by_side else measure_in_turns
    rounds = measure(comparison, count)
    summary = summarize(comparison, rounds)
    unit, bare = comparison.meter.unit, summary[""]
    how = "side by side" if comparison.is_side_by_side else "in turns"
    print(f"{comparison.title}: {bare:.2f} {unit}, {len(rounds)} rounds {how}")
    for variant in comparison.variants:
        value = summary[variant.name]
        print(f"  {variant.name:<30}{value / bare:7.3f}x {spread(ratios_of(variant.name, rounds))}"
              f"{value - bare:+10.2f} {unit}{verdict(variant, summary)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("words", nargs="*", help="run only titles with one of these in them")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread takes at least 2 rounds")
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [comparison
                  for comparison in Catalogue(arguments.build.resolve(), Path(scratch)).all()
                  if any(word in comparison.title for word in arguments.words or [""])]
        if not chosen:
            parser.error(f"no comparison has any of {arguments.words} in its title")
        for comparison in chosen:
            compare(comparison, arguments.rounds)


if __name__ == "__main__":
    main()
