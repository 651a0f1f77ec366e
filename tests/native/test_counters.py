"""The agent, its sources and the manual agree on what is counted."""
import re

from harness import ROOT
from scenes import declared_counters


def test_every_counter_is_reported_and_documented(host):
    reported = set(host.profile("nativemem", host.program("safety/children.c"), "second").counters)
    manual = (ROOT / "docs" / "counters.md").read_text()
    first_cells = " ".join(re.findall(r"(?m)^\|([^|]*)\|", manual))
    assert reported == set(declared_counters()) == set(re.findall(r"`(\w+)`", first_cells))
