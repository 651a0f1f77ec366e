"""The agent stays out of the program's descriptors, threads and signals."""
import subprocess

import pytest

from scenes import EVERY_EVENT, FIRST, THREADLESS, needs_real_kernel, sizes


@pytest.fixture
def footprint(host):
    return host.program("safety/footprint.c")


@pytest.mark.parametrize("output", [",file=out.collapsed", ""], ids=["file", "stderr"])
def test_files_that_take_over_every_descriptor_are_not_touched(host, footprint, output):
    host.preloaded(EVERY_EVENT + output, footprint, "reuse_all")
    assert [path.read_text() for path in host.directory.glob("*.own")] == ["mine"] * 20
    assert not output or sizes(host.stacks("out.collapsed")) == FIRST


@pytest.mark.not_on("musl", reason="musl has no way to run code before the exit handlers")
def test_the_report_survives_an_exit_handler_that_closes_stderr(host, footprint):
    assert "first 1009\n" in host.preloaded("nativemem,collapsed", footprint,
                                            "close_stderr_at_exit").stderr


def test_a_stderr_that_nobody_reads_does_not_kill_the_program(host, footprint):
    env = {"LD_PRELOAD": host.agent, "HOOKPROF_COMMAND": "nativemem"}
    with host.spawn(footprint, "lose_stderrs_reader", env=env, stdin=subprocess.PIPE) as process:
        process.stderr.close()
        process.stdin.close()
        assert process.wait(60) == 0


def test_hooked_events_leave_no_descriptor_thread_or_handler(host, footprint):
    profile = host.profile("nativemem=0,mmap,natsock=0,nativelock=0", footprint, "print_footprint")
    assert profile.stacks and profile.stdout == host.run(footprint, "print_footprint").stdout


@needs_real_kernel
def test_a_program_that_must_be_the_only_thread_is(host, footprint):
    assert host.profile(THREADLESS, footprint, "be_alone").stacks


def test_the_agents_threads_take_no_signal_that_the_program_waits_for(host, footprint):
    profile = host.profile(f"{EVERY_EVENT},timeout=1h", footprint, "wait_for_sigterm")
    assert sizes(profile.stacks) == FIRST


@needs_real_kernel
def test_a_program_that_locks_its_memory_does_not_lock_the_agents_reserve(host, footprint):
    added_kib = host.run(footprint, "lock_all_memory", host.agent, THREADLESS).stdout
    if not added_kib:
        pytest.skip("ulimit -l is too low")
    assert int(added_kib) < 8192
