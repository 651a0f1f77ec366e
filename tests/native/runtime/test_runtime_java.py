"""HotSpot's frames, checked against its own stack traces."""
import fcntl
import hashlib
import subprocess

import pytest

from cli_support import finish, read_line, stage  # noqa: F401
from harness import needs_debian_binaries
from runtimes import (SOURCES, from_conda, in_order, read_samples, sample_of_size, share,
                      tracebacks)

pytestmark = needs_debian_binaries
EVERY_EVENT = "nativemem,mmap,natsock,nativelock,cpu=1ms,wall=20ms"
# These only settle which frames are compiled when. The adapter needs no flag.
COMPILE_AT_ONCE = ("-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Leaks::leak",
                   "-XX:CompileCommand=exclude,Leaks::undoCallers")
ALLOCATE_DIRECT = ["java.nio.ByteBuffer.allocateDirect", "java.nio.DirectByteBuffer.<init>",
                   "jdk.internal.misc.Unsafe.allocateMemory",
                   "jdk.internal.misc.Unsafe.allocateMemory0"]


@pytest.fixture(params=["17", "21", "25"])
def java(request):
    if request.param == "17":
        return "java"
    return from_conda(f"openjdk={request.param}") / "bin" / "java"


@pytest.fixture
def classes(host):
    sources = sorted(SOURCES.glob("*.java"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    directory = host.build_directory / "native" / digest
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "done").exists():
            subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", directory, *sources],
                           check=True)
            (directory / "done").touch()
    return f"--class-path={directory}"


def run(host, command, *argv):
    result = host.hookprof("run", "-e", f"{command},metrics=out.metrics", "-o", "out.pb.gz",
                           "--", *argv)
    return result.stdout, read_samples(host.directory / "out.pb.gz")


def is_whole(sample):
    return bool({"start_thread", "__libc_start_main"} & set(sample.functions[:2]))


def visible(sample):
    """From 21 on, stack traces leave out this method, which is marked as hidden."""
    return [frame for frame in sample.named if frame.function != "java.lang.Thread.runWith"]


def test_each_leak_has_javas_own_stack_trace(host, java, classes):
    stdout, samples = run(host, "nativemem=16k,natsock=0,cstack=vm", java, *COMPILE_AT_ONCE,
                          classes, "Leaks")
    cases = tracebacks(stdout)
    assert {"interpreted", "compiled", "deoptimised", "thread"} <= set(cases)
    for case, (size, frames) in cases.items():
        sample = sample_of_size(samples, size, slack=64)
        named = visible(sample)
        assert is_whole(sample), case
        assert [frame.function for frame in named[-4:]] == ALLOCATE_DIRECT, case
        if "virtual" in case:  # the carrier's frames come first; outer ones may be in the heap
            frames = frames[-2:] if "resumed" in case else frames[-23:]
            named = named[-4 - len(frames):]
            assert "jdk.internal.vm.Continuation.run" in sample.functions, case
        assert named[:-4] == frames, case
    assert sum(s.values["socket_bytes"] for s in samples
               if in_order(s.functions, "Leaks.main", "Leaks.talk")) == 2 * 777
    assert host.counters("out.metrics")["runtime_stacks_unreadable"] == 0


def test_inflater_has_java_frames_above_zlibs(host, java, classes):
    _, samples = run(host, "nativemem=0,cstack=vm", java, classes, "Leaks")
    assert any(in_order(s.functions, "Leaks.main", "Leaks.inflate", "java.util.zip.Inflater.<init>",
                        "java.util.zip.Inflater.init", "Java_java_util_zip_Inflater_init")
               for s in samples)


@pytest.mark.parametrize("mode", ["dwarf", "vm"])
def test_a_busy_jvm_is_unharmed_and_its_stacks_reach_their_root(host, java, classes, mode):
    stdout, samples = run(host, f"{EVERY_EVENT},cstack={mode},depth=65535", java, "-Xss256k",
                          classes, "Busy", 700)
    assert stdout == "started\nfinished\n"
    samples = [sample for sample in samples if "[unsampled]" not in sample.functions]
    for value in "alloc_space", "cpu", "wall":
        assert share(samples, value, is_whole) >= 0.95, value
    if mode == "dwarf":
        assert {frame.function for sample in samples for frame in sample.named} == {"[unknown]"}
        return
    streaming = [s for s in samples if any("java.util.stream." in name for name in s.functions)]
    assert share(streaming, "cpu",
                 lambda s: in_order(s.functions, "Busy.main", "Busy.compute")) > 0.95
    for function in "Busy.sleeper", "Busy.acceptor":
        assert sum(s.values["wall"] for s in samples
                   if is_whole(s) and in_order(s.functions, "java.lang.Thread.run", function)) > 3e8


def test_attach_shows_javas_frames(host, stage, classes):
    process = stage.spawn("java", classes, "Busy", 60_000)
    read_line(process.stdout)
    finish(stage.attach(process.pid, "-e", "wall=20ms,cstack=vm,nolines", "-d", "500ms",
                        "-o", "out.collapsed"))
    assert host.stacks("out.collapsed").through("java.lang.Thread.run", "Busy.sleeper")
    assert process.poll() is None
