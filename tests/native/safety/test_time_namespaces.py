"""A time namespace shifts a process's monotonic clock, and none of a profile's times."""
import re
import subprocess
import time

import pytest

from harness import needs_debian_binaries
from timing import MS

pytestmark = [
    pytest.mark.not_on("aarch64", reason="qemu-user has a thread of its own"),
    pytest.mark.skipif(
        subprocess.run(["unshare", "-r", "--time", "true"], capture_output=True).returncode != 0,
        reason="this machine allows no new time namespace"),
]
offsets = pytest.mark.parametrize("offset", [100000, -5])


def shifted(offset):
    return "unshare", "-r", "--time", "--fork", f"--monotonic={offset}"


def milliseconds(report):
    number, unit = re.search(r"^pid .*?, ([\d.]+) (\w+), ", report, re.M).groups()
    return float(number) * {"ms": 1, "s": 1000}[unit]


@offsets
@pytest.mark.parametrize("scenario", ["enters", "has_child_inside"])
def test_wall_time_and_the_timeout_hold_across_the_change(host, offset, scenario):
    program = host.program("timers/namespaces.c")
    began_ns = time.monotonic_ns()
    host.hookprof("run", "-e", "wall=5ms,timeout=1h", "-o", "out.collapsed", program, scenario,
                  env={"OFFSET": offset})
    stacks = host.stacks("out.collapsed")
    assert stacks.through("inside", "nap").total > 150 * MS
    assert stacks.total < 2 * (time.monotonic_ns() - began_ns)


@needs_debian_binaries
@offsets
@pytest.mark.parametrize("who", ["program", "command"])
def test_the_duration_is_right_whichever_is_inside(host, offset, who):
    program = host.program("timers/namespaces.c")
    # An offset counts from the machine's clock, so 0 leads back out of the command's namespace.
    outer, inner = (shifted(offset), shifted(0)) if who == "command" else ((), shifted(offset))
    began_ns = time.monotonic_ns()
    result = host.run(*outer, host.command, "run", "--", *inner, program, "inside")
    assert 300 <= milliseconds(result.stderr) <= 1.01 * (time.monotonic_ns() - began_ns) / MS


def test_a_slow_setns_is_no_leap_of_the_clock(host):
    slowly = "strace", "-f", "-o", "/dev/null", "-e", "trace=setns", "-e", \
        "inject=setns:delay_enter=1200000"
    host.run(*slowly, host.command, "run", "-e", "wall=5ms", "-o", "out.collapsed",
             host.program("timers/namespaces.c"), "enters_another_kind")
    assert host.stacks("out.collapsed").total > 1400 * MS
