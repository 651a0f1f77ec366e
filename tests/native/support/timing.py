"""Profiles of the programs in programs/timers/, whose work takes a known CPU time."""
import pytest

from harness import Profile

MS = 1_000_000


def about(ms):
    return pytest.approx(ms * MS, abs=25 * MS)


def profile_of_scenario(host, command, program, scenario, env=None):
    """Like Host.profile(), but without what an emulator spends on the program's start and end."""
    if not host.port.emulator:
        return host.profile(command, program, scenario, env=env)
    result = host.run(program, scenario, env={
        "LD_PRELOAD": host.agent, **(env or {}),
        "REHEARSED_COMMAND": f"{command},file=out.collapsed,metrics=out.metrics"})
    return Profile(host.stacks("out.collapsed"), host.counters("out.metrics"), result.stdout,
                   result.stderr)
