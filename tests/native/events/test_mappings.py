"""The mmap event: what is still mapped, to the byte."""
import pytest

from harness import parse_counters

LOSSES = ("mappings_overflowed", "mapped_bytes_overflowed", "unmaps_dropped", "unmaps_missed")


def assert_exact(profile, **losses):
    expected = parse_counters(profile.stdout)
    assert expected
    totals = dict.fromkeys(expected, 0)
    for stack, value in profile.stacks.items():
        totals[[frame for frame in stack if frame in expected][-1]] += value
    assert totals == expected
    assert {name: profile.counters[name] for name in LOSSES} == dict.fromkeys(LOSSES, 0) | losses


@pytest.mark.parametrize("cstack, flags", [
    ("dwarf", []), ("fp", ["-fno-omit-frame-pointer", "-D_FILE_OFFSET_BITS=64"])])
def test_partial_unmaps_replacements_and_moves(host, cstack, flags):
    profile = host.profile(f"mmap,cstack={cstack}", host.program("calls/mmap_cases.c", *flags),
                           "ranges")
    assert_exact(profile)
    assert {stack[-1] for stack in profile.stacks} == {"map_pages", "whole", "moving"}


@pytest.mark.not_on("aarch64", reason="qemu-user does not know MREMAP_DONTUNMAP")
def test_a_move_that_leaves_the_old_range_mapped_counts_both(host):
    assert_exact(host.profile("mmap", host.program("calls/mmap_cases.c"), "dontunmap"))


def test_a_hole_makes_two_mappings(host):
    stacks = host.profile("mmap,count", host.program("calls/mmap_cases.c"), "ranges").stacks
    assert (stacks.through("whole").total, stacks.through("in_parts").total) == (1, 2)


def test_an_unmap_out_of_sight_is_counted_when_its_addresses_return(host):
    assert_exact(host.profile("mmap", host.program("calls/mmap_cases.c"), "unseen"),
                 unmaps_missed=1)


def test_threads_and_signal_handlers_that_trade_addresses_lose_nothing(host):
    assert_exact(host.profile("mmap", host.program("calls/mmap_cases.c"), "racing"))


def test_past_memlimit_mappings_are_counted_as_overflow(host):
    profile = host.profile("mmap,memlimit=1m", host.program("calls/mmap_cases.c"), "many")
    assert profile.counters["mappings_overflowed"] > 0
    assert (profile.stacks.total + profile.counters["mapped_bytes_overflowed"]
            == parse_counters(profile.stdout)["very_many"])


def test_an_allocator_may_map_under_its_own_lock(host):
    program = host.program("calls/allocating_threads.c")
    preload = [host.agent, host.library("calls/mapping_allocator.c")]
    events = "nativemem=0,mmap,nativelock=0,natsock=0"
    mapped = host.profile(f"{events},view=mmap", program, preload=preload, timeout=30)
    assert mapped.stacks.ending("work", "malloc", "map_block").total == 2 * int(mapped.stdout)
    live = host.profile(f"{events},view=live", program, preload=preload, timeout=30)
    assert live.stacks.through("work").total == 200
