"""What the tests of the programs under programs/safety/ share."""
import functools
import re

import pytest

from harness import ROOT

# With no event that starts a thread, and with all.
THREADLESS = "nativemem=0,mmap,natsock=0,nativelock=0,cpu=1ms,nolines"
EVERY_EVENT = f"{THREADLESS},wall=5ms"
FIRST, SECOND = {"first": 1009}, {"second": 2003}

needs_real_kernel = pytest.mark.not_on(
    "aarch64", reason="qemu-user has threads and memory of its own, and no seccomp")
NO_THREADS_IN_CHILDREN = "qemu-user aborts when the child of a process with threads starts one"


def events_for_forks(host):
    """See NO_THREADS_IN_CHILDREN."""
    return THREADLESS if host.port.emulator else EVERY_EVENT


def sizes(stacks):
    """What first() and second() allocated."""
    return {name: stacks.ending(name).total for name in ("first", "second") if stacks.ending(name)}


def files_in(host):
    return sorted(path.name for path in host.directory.iterdir())


def sizes_of_children(host):
    return [sizes(host.stacks(path.name)) for path in host.directory.glob("out.*.collapsed")]


@functools.cache
def declared_counters():
    """From the name of each counter in the sources to whether it counts a loss."""
    text = "".join(path.read_text() for path in ROOT.glob("src/**/*.def"))
    counters = re.findall(r'(?m)^COUNTER\(\w+,\s*"(\w+)",\s*(true|false)', text)
    walk_ends = re.findall(r'(?m)^WALK_END\(\w+,\s*"(\w+)"', text)
    return {**{name: is_loss == "true" for name, is_loss in counters},
            **{name: name != "walk_end_root" for name in walk_ends}}
