"""What the unwinder's tests share."""
from dataclasses import dataclass

from harness import ROOT

LIBRARY = "[library]"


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
