"""Processes to attach to, and what can be seen of them from outside."""
import os
import platform
import re
import select
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

IS_X86 = platform.machine() == "x86_64"
needs_ptrace = pytest.mark.not_on("aarch64", reason="qemu-user has no ptrace")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changes its user or namespaces")
needs_x86 = pytest.mark.skipif(not IS_X86, reason="written in x86 assembly")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


def widest_vector_flags():
    if IS_X86:
        return ["-march=native", "-DVECTOR_BYTES=64"]
    # GCC 12's -march=native can choose aarch64 instructions that its assembler then rejects.
    return ["-march=armv8.2-a+sve"] if "sve" in Path("/proc/cpuinfo").read_text().split() else []


def program(host, name, *flags):
    if name == "checksum_loop":
        flags = ("-O3", "-frounding-math", *widest_vector_flags(), "-lm")
    return host.program(f"attach/{name}.c", *flags)


class Target:
    def __init__(self, host, process):
        self.host = host
        self.process = process
        self.pid = process.pid
        self.holds_ms = []

    def proc(self, name):
        return Path(f"/proc/{self.pid}/{name}")

    def status(self, field):
        return re.search(rf"^{field}:\s*(\S+)", self.proc("status").read_text(), re.M)[1]

    def descriptors(self):
        return sorted(os.listdir(self.proc("fd")))

    def mapped_bytes(self):
        return int(self.status("VmSize")) * 1024

    def agents(self):
        """How many copies of the agent are loaded."""
        threads = [path.read_text() for path in self.proc("task").glob("*/maps")]
        return len(re.findall(r" r-x.*libhookprof", max(threads, key=len)))

    def wait_until_asleep(self):
        wait_until(lambda: self.status("State") == "S")

    def has_spoken(self, patience=0):
        return bool(select.select([self.process.stdout], [], [], patience)[0])

    def read_line(self):
        """Byte by byte, so that has_spoken() still sees what follows."""
        line = b""
        while not line.endswith(b"\n"):
            assert self.has_spoken(patience=60), "it hangs"
            byte = os.read(self.process.stdout.fileno(), 1)
            assert byte, self.process.stderr.read()
            line += byte
        return line.decode().rstrip()

    def tell(self, text, reply=None):
        print(text, end="", file=self.process.stdin, flush=True)
        assert reply is None or self.read_line() == reply

    def attach_line(self, events="nativemem=0", options=(), command=None, duration="30ms"):
        return [*(command or [self.host.command]), "attach", self.pid, "-e", events, "-d", duration,
                "-o", "out.collapsed", *options]

    def attach(self, events="nativemem=0", **keywords):
        """Profiles it for a moment and returns the stacks."""
        (self.host.directory / "out.collapsed").unlink(missing_ok=True)
        messages = self.host.run(*self.attach_line(events, **keywords)).stderr
        self.holds_ms += map(float, re.findall(r"held for at most ([0-9.]+) ms", messages))
        return self.host.stacks("out.collapsed")

    def expect_profile(self, events="nativemem=0", function="allocate_one", **keywords):
        """A loaded machine may not run the target at all in a short profile."""
        stacks = self.attach(events, **keywords)
        if not stacks:
            stacks = self.attach(events, **keywords, duration="2s")
        assert stacks.through(function), stacks

    @contextmanager
    def attached(self, events, ending=signal.SIGINT):
        with spawned(self.host, *self.attach_line(events, duration="10m")) as command:
            assert any("profiling process" in line for line in command.stderr)
            yield
            command.send_signal(ending)
            assert command.wait(timeout=60) == (-ending if ending == signal.SIGKILL else 0)

    def refusal(self, *options, **keywords):
        return self.host.run(*self.attach_line(options=options, **keywords), status=1).stderr

    def finish(self):
        """Ends it, checks that it noticed nothing, and returns what it printed."""
        os.kill(self.pid, signal.SIGTERM)
        self.process.stdin.close()
        self.process.wait(timeout=60)
        stdout, stderr = self.process.stdout.read(), self.process.stderr.read()
        assert (self.process.returncode, stderr) == (0, ""), f"{self.process.returncode}: {stderr}"
        assert stdout.endswith("unharmed\n")
        return stdout


@contextmanager
def spawned(host, *argv, **options):
    with host.spawn(*argv, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def started(host, *argv, **options):
    with spawned(host, *argv, stdin=subprocess.PIPE, **options) as process:
        target = Target(host, process)
        assert target.read_line() == "ready"
        yield target
