"""Saved recordings of real programs, and `report` and `diff` on them."""
import subprocess

import pytest

from readers import jfr_events, jfr_live_bytes, pprof, pprof_total, text_total

NAME = "</script>f;g"
THREAD = "</script>a;b"


@pytest.fixture
def record(host):
    """Profiles a program that is deleted afterwards."""
    def recorded(command, blocks=40):
        objcopy = host.port.cc.replace("gcc", "objcopy") if host.port.emulator else "objcopy"
        program = host.directory / "awkward"
        subprocess.run([objcopy, "--strip-debug", f"--redefine-sym=to_be_renamed={NAME}",
                        host.program("report/awkward_names.c"), program], check=True)
        host.preloaded(command, program, blocks)
        program.unlink()
    return recorded


def test_a_recording_reports_with_names_after_the_binary_is_gone(host, record):
    record("nativemem=0,file=saved.hprec")
    host.hookprof("report", "saved.hprec", "-e", "view=live,threads", "-o", "out.collapsed",
                  "-o", "out.pb.gz", "-o", "out.html", "-o", "out.txt")
    ((stack, size),) = host.stacks("out.collapsed").ending("work", "</script>f:g").items()
    assert size == 40000 and stack[0].startswith("[</script>a:b tid=")
    text = (host.directory / "out.txt").read_text()
    assert f"\n    {NAME} " in text and f"\n    [{THREAD} tid=" in text
    raw = pprof(host.directory / "out.pb.gz", "-raw")
    assert f" {NAME} " in raw and f"thread:[{THREAD}]" in raw
    page = (host.directory / "out.html").read_text()
    assert page.count("</script>") == 2 and r"\u003c/script>f;g" in page


def test_estimates_are_the_same_in_text_collapsed_and_pprof(host, record):
    record("nativemem=2k,file=saved.hprec", blocks=400)
    text = host.hookprof("report", "saved.hprec").stdout
    host.hookprof("report", "saved.hprec", "-o", "out.pb.gz")
    for view in "alloc", "live", "peak":
        host.hookprof("report", "saved.hprec", "-e", f"view={view}", "-o", "out.collapsed")
        calls, size = text_total(text, view)
        assert pprof_total(host.directory / "out.pb.gz", view) == (calls, size)
        assert host.stacks("out.collapsed").total == size


@pytest.mark.only_on("glibc", reason="Java starts slowly")
def test_the_agents_jfr_file_has_each_allocation_and_free(host, record):
    record("nativemem=0,file=out.jfr")
    events = jfr_events(host.directory / "out.jfr", depth=1)
    leaks = [event for event in events["profiler.Malloc"] if event["stack"] == (NAME,)]
    assert [(event["size"], event["eventThread"]["osName"]) for event in leaks] == [(1000, THREAD)] * 40
    assert len(events["profiler.Free"]) >= 5000 and "profiler.Warning" not in events
    assert 40000 <= jfr_live_bytes(events) < 42000


def test_a_diff_of_two_runs_leads_with_the_leak_that_grew(host, record):
    record("nativemem=0,file=before.hprec", blocks=10)
    record("nativemem=0,file=after.hprec", blocks=40)
    text = host.hookprof("diff", "before.hprec", "after.hprec").stdout
    first_change = text.split("\n\n")[2].splitlines()
    assert first_change[:3] == ["+30000 bytes (+300.0%), from 9.77 KiB to 39.1 KiB", f"    {NAME}",
                                "    work"]
