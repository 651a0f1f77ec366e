"""What the unwinder's tests share."""
import mmap
from dataclasses import dataclass

import pytest

from harness import ROOT

LIBRARY = "[library]"

# How a walk ends, a scenario of walks.c, its value, and the frames above `leaf`.
CUT_STACKS = [
    ("depth_limit", "recurse", 3000, ["recurse"] * 2047),
    ("no_unwind_info", "call_inscrutably", 0, ["call_inscrutably"]),
    ("unreadable", "own_fiber", 0, ["call_on_stack"]),
    ("bad_unwind_info", "call_with_bad_table", 0, ["call_with_bad_table"]),
    ("bad_frame", "own_fiber", 4096, ["call_on_stack"]),
    ("lost_register", "call_through_scratch_register", 0, ["call_through_scratch_register"]),
    ("uretprobe", "probed_in_fiber", mmap.PROT_READ, ["[uretprobe]", "probed"]),
]
cut_stacks = pytest.mark.parametrize("end, scenario, value, callers", CUT_STACKS,
                                     ids=[row[0] for row in CUT_STACKS])


def unwinder_program(host, source, *flags):
    """A program of programs/unwind, linked against the unwinder itself."""
    archive = host.build_directory / "internal.a"
    cpu = "aarch64" if host.port.name == "aarch64" else "x86_64"
    # The archive's age is in the flags so that the harness relinks when it changes.
    return host.program(f"unwind/{source}", f"-I{ROOT / 'src'}", f"-I{ROOT / 'src/arch' / cpu}",
                        archive, "-rdynamic", "-ldl", *flags,
                        f"-DARCHIVE_TIME={archive.stat().st_mtime_ns}")


@dataclass
class Walk:
    """A line of print_walk's."""
    end: str
    uretprobes: int
    frames: list

    @classmethod
    def parse(cls, line):
        end, uretprobes, *frames = line.split()
        return cls(end.removeprefix("walk_end_"), int(uretprobes), frames)

    @property
    def own(self):
        """The frames of the test program's own functions, root first."""
        return [name for name in self.frames if name not in (LIBRARY, "[program]", "_start")]
