"""Ways to run a command once and get one number from it. Less is better for all of them."""
import os
import resource
import socket
import subprocess
import time
from dataclasses import dataclass, field
from typing import Callable

REDIS_REQUESTS = 400_000


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)
    stdin: str = os.devnull


@dataclass(frozen=True)
class Meter:
    unit: str
    measure: Callable[[Command], float]


def start(command: Command) -> "subprocess.Popen[str]":
    with open(command.stdin, "rb") as stdin:
        return subprocess.Popen(command.argv, env={**os.environ, **command.env}, stdin=stdin,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process: "subprocess.Popen[str]") -> tuple[str, resource.struct_rusage]:
    """Returns its output, and what it and its children used."""
    assert process.stdout
    with process.stdout:
        output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{process.args!r} ended with {process.returncode}:\n{output}")
    return output, usage


def elapsed_ms(command: Command) -> float:
    began = time.perf_counter()
    finish(start(command))
    return (time.perf_counter() - began) * 1000


def cpu_ms(command: Command) -> float:
    usage = finish(start(command))[1]
    return (usage.ru_utime + usage.ru_stime) * 1000


def printed_number(command: Command) -> float:
    """The line that is a number; a profiler may print others around it."""
    lines = finish(start(command))[0].splitlines()
    return next(float(line) for line in lines if line.replace(".", "", 1).isdigit())


def largest_rss_mb(command: Command) -> float:
    return finish(start(command))[1].ru_maxrss * 1024 / 1e6


def own_peak_rss_mb(command: Command) -> float:
    """Of a command that prints its own /proc/self/status, and so is too small for the other way."""
    lines = finish(start(command))[0].splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def redis_request_us(command: Command) -> float:
    """The server's CPU time for a SET from one of 50 clients. Redis has one thread for them, so
    this is the inverse of the most throughput that it can have."""
    port = str(free_port())
    server = start(Command((*command.argv, "--bind", "127.0.0.1", "--port", port, "--save", ""),
                           command.env))
    try:
        assert server.stdout
        next(line for line in server.stdout if "Ready to accept" in line)
        subprocess.run(["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-t", "set", "-n",
                        str(REDIS_REQUESTS), "-r", "100000", "-d", "100"],
                       check=True, capture_output=True)
    finally:
        server.terminate()
        usage = finish(server)[1]
    return (usage.ru_utime + usage.ru_stime) * 1e6 / REDIS_REQUESTS


ELAPSED = Meter("ms", elapsed_ms)
CPU_TIME = Meter("ms", cpu_ms)
PRINTED = Meter("ns", printed_number)
LARGEST_RSS = Meter("MB", largest_rss_mb)
OWN_PEAK_RSS = Meter("MB", own_peak_rss_mb)
REDIS_REQUEST = Meter("us", redis_request_us)
