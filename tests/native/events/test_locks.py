"""The lock event: waits are measured, and locks behave as they did."""
import pytest

from harness import parse_counters

HOLD_NS = 30_000_000


@pytest.mark.parametrize("options, flags", [
    ("nativelock", []), ("nativelock=0,cstack=fp", ["-fno-omit-frame-pointer"])])
def test_each_wait_is_timed_under_its_caller_and_free_locks_are_not(host, options, flags):
    profile = host.profile(options, host.program("calls/lock_waits.c", *flags))
    waited = parse_counters(profile.stdout)
    assert {stack[-2:] for stack in profile.stacks} == {("main", name) for name in waited}
    for name, nanoseconds in waited.items():
        assert HOLD_NS <= profile.stacks.ending(name).total <= nanoseconds
    assert profile.counters["samples_total"] == len(waited)


def test_every_kind_of_lock_answers_as_without_the_agent(host):
    # qemu-user has no robust lists, so there a dead owner blocks for ever.
    argv = [host.program("calls/lock_semantics.c"), *([] if host.port.emulator else ["owners-die"])]
    profile = host.profile("nativelock=0", *argv, timeout=30)
    assert profile.stdout == host.run(*argv).stdout
    assert not profile.stacks.through("relock")


def test_a_library_that_wraps_the_lock_function_still_sees_every_call(host):
    profile = host.profile("nativelock=0", host.program("calls/lock_semantics.c"),
                           preload=[host.agent, host.library("calls/lock_counter.c")])
    assert parse_counters(profile.stderr)["wrapped_calls"] >= 100_000
