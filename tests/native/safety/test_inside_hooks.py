"""A hook is safe wherever its function may be called, and leaves the thread as it found it."""
import pytest

from harness import needs_cxx, parse_counters
from scenes import EVERY_EVENT, FIRST, SECOND, THREADLESS, events_for_forks, sizes

WITHOUT_SIGNALS = "nativemem=0,mmap,natsock=0,nativelock=0"


@pytest.fixture
def inside(host):
    return host.program("safety/inside.c", "-lm", "-Wl,-z,now")


@pytest.fixture
def with_locking_allocator(host):
    return [host.agent, host.library("safety/locking_allocator.c")]


@pytest.mark.parametrize("view, leaf, size", [("alloc", "first", 1009),
                                              ("mmap", "map_block", 1 << 20)])
def test_a_hook_never_enters_an_allocator_that_holds_its_lock(host, inside, with_locking_allocator,
                                                              view, leaf, size):
    profile = host.profile(f"{EVERY_EVENT},view={view}", inside, "first_allocation_under_a_lock",
                           preload=with_locking_allocator, timeout=30)
    assert profile.stacks.ending(leaf).total >= size


def test_an_address_that_realloc_gave_up_belongs_to_its_next_owner(host, inside,
                                                                   with_locking_allocator):
    profile = host.profile("nativemem=0,view=live", inside, "address_reused_during_realloc",
                           preload=with_locking_allocator)
    assert [profile.stacks.ending(name).total
            for name in ("allocate_original", "take_old_address", "resize")] == [0, 50, 200]
    assert profile.counters["frees_missed"] == 0


@pytest.mark.parametrize("view, kept", [("alloc", 100), ("live", 100), ("mmap", 0)])
def test_a_call_that_fails_changes_nothing(host, inside, view, kept):
    stacks = host.profile(f"nativemem=0,mmap,view={view}", inside, "failing_calls").stacks
    assert stacks.ending("allocate_original").total == kept
    assert not stacks.ending("fail_to_allocate") and not stacks.ending("resize").total


def test_a_realloc_that_fails_during_a_pause_leaves_its_block_live(host, inside):
    stacks = host.profile("nativemem=0,view=live", inside, "realloc_fails_while_stopped").stacks
    assert stacks.ending("allocate_original").total == 100


def test_cancellation_passes_through_hooks_and_never_strikes_in_one(host, inside):
    assert sizes(host.profile(EVERY_EVENT, inside, "cancellation").stacks) == {**FIRST, **SECOND}


@needs_cxx
def test_sampling_goes_on_after_operator_new_has_thrown(host):
    program = host.program("safety/inside.c", "-lm", "-Wl,--no-as-needed", "-lstdc++")
    profile = host.profile(EVERY_EVENT, program, "exceptions",
                           host.library("chaos/throwing_plugin.cpp"),
                           env={"CHAOS_NEW_CAN_THROW": 1})
    assert sizes(profile.stacks) == FIRST and profile.stacks.total < 1 << 30


def test_errno_and_dlerror_are_left_alone(host, inside):
    profile = host.profile(events_for_forks(host), inside, "errno_and_dlerror")
    assert profile.counters["samples_total"] > 100


def test_samples_are_taken_while_another_thread_holds_the_loaders_lock(host, inside):
    profile = host.profile(EVERY_EVENT, inside, "samples_while_loader_is_held",
                           host.library("chaos/plugin.c"), timeout=30)
    assert profile.stacks.ending("samples_while_loader_is_held", "plugin_work")


@pytest.mark.parametrize("events", ["nativemem,natsock,nativelock,mmap,cpu,wall", "nativemem=16g"])
def test_a_program_that_traps_floating_point_errors_gets_none(host, inside, events):
    assert host.profile(f"{events},timed,nolines", inside, "floating_point_traps").stderr == ""


def test_a_handler_may_jump_out_of_a_sample(host, inside):
    profile = host.profile(THREADLESS, inside, "jumps_out_of_samples", timeout=40)
    assert sizes(profile.stacks) == FIRST


def test_the_agent_takes_little_of_the_threads_stack(host, inside):
    line = [inside, "stack_use", host.library("chaos/plugin.c")]
    alone = parse_counters(host.run(*line).stdout)
    profiled = parse_counters(host.profile(WITHOUT_SIGNALS, *line).stdout)
    for name, limit in {"calls": 2048, "dlsym": 4096, "fork": 4096, "control": 32768}.items():
        assert profiled[name] - alone[name] <= limit, name
