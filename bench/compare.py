"""Runs the comparisons and prints ratios with their spread.

The variants of a comparison take turns, so that a change in the machine's load meets them all. The
ratio is that of the best results, since noise only ever adds. The spread is the middle half of the
ratios within each round.
"""
import argparse
import statistics
import tempfile
import time
from pathlib import Path

from comparisons import Catalogue, Comparison, Variant

# A comparison that is quick gets more rounds, for about this long.
SECONDS_OF_ROUNDS = 3


def measure(comparison: Comparison, rounds: int) -> dict[str, list[float]]:
    variants = [Variant("", comparison.baseline), *comparison.variants]
    results: dict[str, list[float]] = {variant.name: [] for variant in variants}
    deadline = time.monotonic() + SECONDS_OF_ROUNDS
    while len(results[""]) < rounds or time.monotonic() < deadline:
        for variant in variants:
            results[variant.name].append(comparison.meter.measure(variant.command))
        variants.append(variants.pop(0))
    return results


def verdict(variant: Variant, best: dict[str, float]) -> str:
    if not variant.target:
        return ""
    is_met = best[variant.name] <= variant.target.limit(best)
    return f"  target {variant.target.text}: {'met' if is_met else 'MISSED'}"


def show(comparison: Comparison, results: dict[str, list[float]]) -> None:
    best = {name: min(values) for name, values in results.items()}
    unit = comparison.meter.unit
    print(f"{comparison.title}: {best['']:.2f} {unit}, best of {len(results[''])}")
    for variant in comparison.variants:
        ratios = [value / baseline for value, baseline in zip(results[variant.name], results[""])]
        low, _, high = statistics.quantiles(ratios, n=4, method="inclusive")
        print(f"  {variant.name:<30}{best[variant.name] / best['']:7.3f}x ({low:.2f} to {high:.2f})"
              f"{best[variant.name] - best['']:+10.2f} {unit}{verdict(variant, best)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=7)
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
            show(comparison, measure(comparison, arguments.rounds))


if __name__ == "__main__":
    main()
