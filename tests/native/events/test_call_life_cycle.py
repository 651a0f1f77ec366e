"""The socket, lock and mmap events across stop, resume, fork and a second start."""
import pytest

from harness import Stacks, parse_counters


def test_each_profile_holds_only_what_happened_while_it_ran(host):
    page = int(host.run(host.linked_program("calls/life_cycle.c", "-fno-plt")).stdout)

    def phases(name, view):
        (path,) = host.directory.glob(f"{name}.{view}.*collapsed")
        totals = {}
        for stack, value in Stacks.read(path).items():
            phase = stack[stack.index("main") + 1]
            totals[phase] = totals.get(phase, 0) + value
        return totals

    for name, seen in (("stopped", ["at_first"]), ("resumed", ["at_first", "after_resume"]),
                       ("child", ["in_child"]), ("restarted", ["after_restart"])):
        assert phases(name, "sock") == dict.fromkeys(seen, 10)
        assert phases(name, "lock") == dict.fromkeys(seen, 1)
        unmapped = {"at_first": 2 * page} if name == "resumed" else {}
        assert phases(name, "mmap") == dict.fromkeys(seen, 4 * page) | unmapped
    assert host.counters("heap.metrics")["samples_total"] == 0


@pytest.mark.parametrize("command, function", [("mmap", "mapping"),
                                               ("natsock=0,view=sock-bytes", "sending")])
def test_a_call_by_an_address_from_libcs_handle_counts(host, command, function):
    profile = host.profile(command, host.program("calls/by_handle.c"))
    assert profile.stacks.ending(function).total == parse_counters(profile.stdout)[function]
