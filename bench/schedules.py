"""Ways to let variants take turns, so that the machine's drift hits them all alike.

A shared machine's speed drifts by far more than the differences that matter here. Each schedule
returns one result for each variant and round.
"""
import ctypes
import os
import select
import signal
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Callable, Optional

from meters import Command, Meter, Outcome, Run

TURN_SECONDS = 0.03

Commands = dict[str, Command]
Round = dict[str, float]


@dataclass(frozen=True)
class Schedule:
    name: str
    measure: Callable[[Meter, Commands, int], list[Round]]


def rotated(commands: Commands, number: int) -> Commands:
    """In another order for each round."""
    items = list(commands.items())
    first = number % len(items)
    return dict(items[first:] + items[:first])


def measure_run_by_run(meter: Meter, commands: Commands, rounds: int) -> list[Round]:
    """A quick comparison gets more rounds, for a few seconds."""
    results: list[Round] = []
    deadline = time.monotonic() + 6
    while len(results) < rounds or time.monotonic() < deadline:
        results.append({name: meter.measure(command)
                        for name, command in rotated(commands, len(results)).items()})
    return results


def ask_for_long_turns() -> None:
    """For this thread and what it starts, so that refilling the caches is a small part of a turn.
    Kernels before 6.12 keep their few milliseconds."""
    sched_setattr = {"x86_64": 314, "aarch64": 274}[os.uname().machine]
    turn_ns = int(TURN_SECONDS * 1e9)
    attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_BATCH, 0, os.nice(0), 0, turn_ns, 0, 0)
    ctypes.CDLL(None).syscall(sched_setattr, 0, attributes, 0)


def measure_on_one_cpu(meter: Meter, commands: Commands, rounds: int) -> list[Round]:
    """The variants run at once and share a CPU. For small differences in one thread's CPU time.
    Two runs of one loop can differ by 3%, so a quick comparison gets more rounds."""
    cpus = sorted(os.sched_getaffinity(0))[:2]

    def measure_on(cpu: int, command: Command) -> float:
        os.sched_setaffinity(0, [cpu])  # of this thread, and so of what it starts
        ask_for_long_turns()
        return meter.measure(command)

    def one_round(number: int) -> Round:
        ordered = rotated(commands, number)
        with ThreadPoolExecutor(len(ordered)) as pool:
            cpu = cpus[number % len(cpus)]
            return dict(zip(ordered, pool.map(measure_on, [cpu] * len(ordered), ordered.values())))

    results: list[Round] = []
    deadline = time.monotonic() + 25
    with ThreadPoolExecutor(len(cpus)) as pool:
        while len(results) < rounds or time.monotonic() < deadline:
            results += pool.map(one_round, range(len(results), len(results) + len(cpus)))
    return results


class PausedRun:
    """A command that runs, with all its processes, only during its turns."""

    def __init__(self, command: Command, cleanup: ExitStack) -> None:
        self.command = command
        self.cleanup = cleanup
        self.run: Optional[Run] = None
        self.seconds = 0.0
        self.outcome: Optional[Outcome] = None

    def take_turn(self, seconds: float) -> None:
        began = time.perf_counter()
        if not self.run:
            self.run = self.cleanup.enter_context(Run(self.command))
        self.run.signal_all(signal.SIGCONT)
        ended = select.select([self.run.pidfd], [], [], seconds)[0]
        self.seconds += time.perf_counter() - began
        if ended:
            self.outcome = replace(self.run.finish(), seconds=self.seconds)
        else:
            self.run.signal_all(signal.SIGSTOP)


def run_with_pauses(commands: Commands, turns: dict[str, float]) -> dict[str, Outcome]:
    with ExitStack() as cleanup:
        runs = {name: PausedRun(command, cleanup) for name, command in commands.items()}
        while waiting := [name for name, run in runs.items() if not run.outcome]:
            for name in waiting:
                runs[name].take_turn(turns[name])
    return {name: run.outcome for name, run in runs.items() if run.outcome}


def measure_with_pauses(meter: Meter, commands: Commands, rounds: int) -> list[Round]:
    """Each variant has the whole machine for a turn, while the others are stopped. A slower one
    gets longer turns, so that all end together; a first round, not counted, finds how long."""
    results: list[Round] = []
    turns = dict.fromkeys(commands, TURN_SECONDS)
    for number in range(1 + rounds):
        outcomes = run_with_pauses(rotated(commands, number), turns)
        quickest = min(outcome.seconds for outcome in outcomes.values())
        turns = {name: TURN_SECONDS * outcome.seconds / quickest
                 for name, outcome in outcomes.items()}
        results.append({name: meter.read(outcome) for name, outcome in outcomes.items()})
    return results[1:]


RUN_BY_RUN = Schedule("run by run", measure_run_by_run)
ON_ONE_CPU = Schedule("on one CPU", measure_on_one_cpu)
WITH_PAUSES = Schedule("with pauses", measure_with_pauses)
