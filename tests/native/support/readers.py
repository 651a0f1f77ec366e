"""Reads reports back: the text by its totals, the others with `go tool pprof` and `jfr`."""
import json
import re
import subprocess
from pathlib import Path
from typing import Any

# For each view: how its heading starts, and its two sample types in pprof.
VIEWS = {
    "alloc": ("Allocated", "alloc_objects", "alloc_space"),
    "live": ("Live heap", "inuse_objects", "inuse_space"),
    "peak": ("Peak heap", "peak_objects", "peak_space"),
    "mmap": ("Anonymous mappings", "mmap_objects", "mmap_space"),
    "sock-time": ("Socket time", "socket_calls", "socket_time"),
    "sock-bytes": ("Socket bytes", "socket_transfers", "socket_bytes"),
    "cpu": ("CPU time", "samples", "cpu"),
    "wall": ("Wall time", "wall_samples", "wall"),
    "lock": ("Lock time", "contentions", "delay"),
}
UNITS = {"bytes": 1, "ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}


def output_of(*argv: object) -> str:
    result = subprocess.run([str(word) for word in argv], capture_output=True, encoding="utf-8")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def text_total(report: str, view: str) -> tuple[int, float]:
    """The calls, then the bytes, or the nanoseconds to three digits."""
    found = re.search(rf"== {VIEWS[view][0]}.*\nTotal: ([\d.]+) (\w+) in (\d+) ", report)
    assert found, f"no total of {view} in:\n{report}"
    return int(found[3]), float(found[1]) * UNITS[found[2]]


def pprof(path: Path, *options: str) -> str:
    return output_of("go", "tool", "pprof", *options, path)


def pprof_total(path: Path, view: str) -> tuple[int, ...]:
    _, calls, total = VIEWS[view]
    unit = "B" if total.endswith(("space", "bytes")) else "ns"
    tops = (pprof(path, "-top", f"-sample_index={calls}"),
            pprof(path, "-top", f"-sample_index={total}", f"-unit={unit}"))
    return tuple(int(re.search(r"% of (\d+)\w* total", top)[1]) for top in tops)


def jfr(*arguments: object) -> str:
    return output_of("jfr", "-J-Dfile.encoding=UTF-8", "-J-XX:TieredStopAtLevel=1", *arguments)


def jfr_events(path: Path, depth: int = 5) -> dict[str, list[dict[str, Any]]]:
    """By type. `stack` is added to each: the names of its frames, root first."""
    events: dict[str, list[dict[str, Any]]] = {}
    printed = jfr("print", "--json", "--stack-depth", depth, path)
    for event in json.loads(printed)["recording"]["events"]:
        frames = (event["values"].get("stackTrace") or {"frames": []})["frames"]
        stack = tuple(frame["method"]["name"] for frame in reversed(frames))
        events.setdefault(event["type"], []).append({**event["values"], "stack": stack})
    return events


def jfr_live_bytes(events: dict[str, list[dict[str, Any]]]) -> int:
    """What a leak finder makes of the heap events, in order of time."""
    def time_of(event: dict[str, Any]) -> tuple[str, str]:
        seconds, _, fraction = event["startTime"].rstrip("Z").partition(".")
        return seconds, fraction.ljust(9, "0")

    live: dict[int, int] = {}
    for event in sorted(events["profiler.Malloc"] + events.get("profiler.Free", []), key=time_of):
        live[event["address"]] = event.get("size", 0)
    return sum(live.values())
