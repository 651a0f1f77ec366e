"""Names in whole profiles, when files change under the program and when code is generated."""
import re
import shutil
from pathlib import Path

import pytest

from harness import needs_debian_binaries, needs_exec

FIRST, OTHER = 11111, 22222
UNNAMED = re.compile(r"first\.so\+0x[0-9a-f]+")
with_and_without_build_id = pytest.mark.parametrize("build_id", ["sha1", "none"])


@pytest.fixture(params=["agent", pytest.param("command", marks=needs_exec)])
def profile(request, host):
    """Profiles a program into a file, which the agent or the command writes."""
    def run(output, *argv):
        if request.param == "agent":
            return host.preloaded(f"nativemem=0,file={output}", *argv)
        return host.hookprof("run", "-e", "nativemem=0", "-o", output, "--", *argv)
    return run


def plugin_host(host, build_id):
    for name, size in (("first", FIRST), ("other", OTHER)):
        shutil.copy(host.library("symbol/plugin.c", f"-DNAME={name}_leak", f"-DSIZE={size}",
                                 f"-Wl,--build-id={build_id}"), host.directory / f"{name}.so")
    return host.program("symbol/plugin_host.c", "-ldl")


def leaf_that_allocated(host, size):
    (leaf,) = [stack[-1] for stack, value in host.stacks("out.collapsed").items() if value == size]
    return leaf


@with_and_without_build_id
def test_an_unloaded_plugin_keeps_its_names_when_another_takes_its_place(host, profile, build_id):
    profile("out.collapsed", plugin_host(host, build_id),
            "use", "./first.so", "close", "use", "./other.so")
    assert leaf_that_allocated(host, FIRST) == "first_leak"
    assert leaf_that_allocated(host, OTHER) == "other_leak"


@pytest.mark.not_on("musl", reason="musl never unloads a library")
@with_and_without_build_id
def test_an_upgraded_plugin_does_not_lend_its_names_to_the_old_one(host, profile, build_id):
    profile("out.collapsed", plugin_host(host, build_id),
            "use", "./first.so", "close", "rename", "other.so", "first.so", "use", "./first.so")
    assert UNNAMED.fullmatch(leaf_that_allocated(host, FIRST))
    assert leaf_that_allocated(host, OTHER) == "other_leak"


@with_and_without_build_id
@pytest.mark.parametrize("change, warning", [
    ("rename other.so first.so", "first.so was replaced"), ("remove first.so", "first.so is gone")])
def test_a_loaded_library_that_loses_its_file_is_named_rightly_or_warned_of(
        host, profile, build_id, change, warning):
    """With enough privilege, the old file can still be read through the process's mapping."""
    profile("out.txt", plugin_host(host, build_id), "use", "./first.so", *change.split())
    report = " ".join((host.directory / "out.txt").read_text().split())
    assert "other_leak" not in report
    assert "first_leak" in report or (warning in report and UNNAMED.search(report))


@needs_debian_binaries
def test_node_s_generated_code_is_named_from_its_perf_map(host, profile):
    script = """function fillBuffers() { for (let i = 0; i < 50; i++) Buffer.allocUnsafeSlow(9999); }
                for (let i = 0; i < 20; i++) fillBuffers();
                console.log(process.pid);"""
    result = profile("out.collapsed", "node", "--perf-basic-prof",
                     "--interpreted-frames-native-stack", "-e", script)
    Path(f"/tmp/perf-{int(result.stdout)}.map").unlink()
    assert sum(value for stack, value in host.stacks("out.collapsed").items()
               if any("fillBuffers" in frame for frame in stack)) >= 1000 * 9999
