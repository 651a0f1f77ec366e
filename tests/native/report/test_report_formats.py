"""pprof and JFR as their own tools read them, from recordings with known contents."""
import re

import pytest

import recordings
from readers import (VIEWS, jfr, jfr_events, jfr_live_bytes, pprof, pprof_total, text_total)
from recordings import HOSTILE_NAMES, MIB, MS, Recording

slow_reader = pytest.mark.only_on("glibc", reason="Java starts slowly; one test covers the ports")


@pytest.fixture
def report(host):
    def written(made, name, options="total"):
        host.hookprof("report", made.save(host.directory / "in.hprec"), "-e", options, "-o", name)
        return host.directory / name
    return written


def test_pprof_shows_the_totals_of_the_text_report_in_every_view(report):
    text = report(recordings.shop(), "out.txt").read_text()
    path = report(recordings.shop(), "out.pb.gz")
    assert {view: pprof_total(path, view) for view in VIEWS} == {
        view: text_total(text, view) for view in VIEWS}


def test_pprof_has_lines_mappings_labels_and_losses(report):
    path = report(recordings.shop(), "out.pb.gz")
    assert path.read_bytes()[:2] == b"\x1f\x8b"
    raw = pprof(path, "-raw")
    for part in ("inuse_space/bytes[dflt]", "cache_put /src/shop.c:10", "/opt/shop c0ffee",
                 "peer:[tcp 127.0.0.1:5432]", "operation:[receive]", "route:[/cart]",
                 "state:[blocked]", "thread:[worker] tid:[101]", "1 stacks were cut"):
        assert part in raw
    assert "for 1MB, 10.00% of 10MB total" in pprof(path, "-top", "-tagfocus=thread=worker")


def test_pprof_reads_an_empty_profile(report):
    assert "contentions/count delay/nanoseconds" in pprof(
        report(Recording("nativelock"), "out.pprof"), "-raw")


def test_hostile_names_stay_text_in_text_collapsed_and_pprof(host, report):
    text = report(recordings.hostile(), "out.txt", "view=sock-time").read_text()
    raw = pprof(report(recordings.hostile(), "out.pb.gz"), "-raw")
    report(recordings.hostile(), "out.collapsed", "threads,peers")
    stacks = host.stacks("out.collapsed")
    for i, name in enumerate(HOSTILE_NAMES):
        assert f"\n    {name}  " in text
        assert f" {name} /src/shop.c" in raw and f"thread:[{name}]" in raw
        name = name.replace(";", ":")
        assert stacks[f"[{name} tid={200 + i}]", f"[{name}]", "[send]", "main", name] == (20 - i) * MS


@slow_reader
def test_hostile_names_stay_text_in_jfr(report):
    calls = jfr_events(report(recordings.hostile(), "out.jfr"))["profiler.NativeSocket"]
    assert {(call["stack"], call["eventThread"]["osName"], call["remoteAddress"])
            for call in calls} == {(("main", name), name, name) for name in HOSTILE_NAMES}


def test_jfr_reads_every_kind_of_event(report):
    expected = {
        "profiler.Malloc": dict(stack=("main", "grab"), address=0xA0, size=4096,
                                startTime="2023-11-14T22:13:20.001Z"),
        "profiler.Free": dict(stack=(), address=0xA0),
        "profiler.Mmap": dict(stack=("main", "map"), address=0xB000, size=12288),
        "profiler.Munmap": dict(address=0xB000, size=4096),
        "profiler.NativeSocket": dict(stack=("main", "ask"), operation="send", bytes=77, weight=2.5,
                                      remoteAddress="tcp 127.0.0.1:80", duration="PT0.002S"),
        "profiler.Span": dict(tag="route=/cart", startTime="2023-11-14T22:13:20.005Z"),
        "jdk.ExecutionSample": dict(stack=("main", "spin"), state="STATE_DEFAULT"),
        "profiler.WallClockSample": dict(stack=("main", "nap"), state="STATE_SLEEPING", samples=3),
        "profiler.NativeLock": dict(stack=("main", "wait"), duration="PT0.006S", address=0xC0),
        "jdk.NativeLibrary": dict(name="/opt/shop", baseAddress=0x400000),
        "profiler.Counter": dict(name="samples_dropped", value=3, loss=True),
        "profiler.Warning": dict(message="A binary was replaced."),
    }
    path = report(recordings.timed(), "out.jfr")
    events = jfr_events(path)
    assert {kind: {field: events[kind][0][field] for field in expected[kind]}
            for kind in events} == expected
    counts = dict(re.findall(r"^ (\S+) +(\d+) +\d+$", jfr("summary", path), re.M))
    assert {kind: int(counts[kind]) for kind in expected} == {
        **dict.fromkeys(expected, 1), "jdk.ExecutionSample": 2}
    assert set(re.findall(r"^(\S+) \{$", jfr("print", path), re.M)) == set(expected)


@slow_reader
def test_jfr_without_a_timed_log_keeps_the_totals_and_says_what_it_lacks(report):
    events = jfr_events(report(recordings.shop(), "out.jfr"))
    assert sum(event["size"] for event in events["profiler.Malloc"]) == 30 * MIB
    assert jfr_live_bytes(events) == 10 * MIB
    assert len(events["jdk.ExecutionSample"]) == 10
    assert sum(event["samples"] for event in events["profiler.WallClockSample"]) == 9
    assert "in no timed log" in events["profiler.Warning"][0]["message"]


@slow_reader
def test_jfr_gives_wall_time_a_state_only_if_it_had_one(report):
    made = Recording("wall")
    for activity in ("running", "blocked", ""):
        made.row("wall", f"main in_{activity}", 50 * MS, activity=activity)
    samples = jfr_events(report(made, "out.jfr"))["profiler.WallClockSample"]
    assert {sample["stack"][-1]: sample["state"] for sample in samples} == {
        "in_running": "STATE_RUNNABLE", "in_blocked": "STATE_SLEEPING", "in_": "STATE_DEFAULT"}


@slow_reader
def test_jfr_reads_an_empty_profile(report):
    assert list(jfr_events(report(Recording("cpu"), "out.jfr"))) == ["jdk.NativeLibrary"]
