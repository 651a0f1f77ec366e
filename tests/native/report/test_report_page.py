"""The flame graph page, in Chromium."""
import json
import random

import pytest

import recordings
from browser import Browser
from recordings import HOSTILE_NAMES, MIB, Recording

pytestmark = [
    pytest.mark.only_on("glibc", reason="the page is the same on every port"),
    pytest.mark.xdist_group("browser"),
]


class Page(Browser):
    def drawn(self):
        """The names of the boxes, row by row."""
        return self.evaluate("""app.graph.rows.map(row =>
            row.filter(box => !box.isRest).map(box => app.graph.nameOf(box.frame).text))""")

    def place(self, name):
        """The page's coordinates of the right end of a function's first box, past its label."""
        return self.evaluate(f"""{{
            const box = app.graph.rows.flat().find(
                box => app.graph.nameOf(box.frame).text === {json.dumps(name)});
            const canvas = byId("canvas").getBoundingClientRect();
            [canvas.x + box.left + box.width - 6,
             canvas.y + (box.frame.depth + 0.5) * ROW_HEIGHT - byId("graph").scrollTop] }}""")

    def colour(self, name):
        x, y = self.place(name)
        return self.evaluate(f"""{{
            const canvas = byId("canvas"), at = canvas.getBoundingClientRect();
            [...canvas.getContext("2d", {{willReadFrequently: true}})
                .getImageData({x} - at.x, {y} - at.y, 1, 1).data] }}""")

    def table(self):
        return self.evaluate("""[...byId("rows").rows].map(row =>
            [...row.cells].map(cell => cell.firstChild.textContent))""")

    def pick(self, menu, start):
        """Walks down a menu by keyboard to the entry that starts so."""
        index = [text.startswith(start) for text in self.texts(f"#{menu} option")].index(True)
        self.evaluate(f"byId('{menu}').focus()")
        self.press("Home", *["ArrowDown"] * index)
        self.evaluate("document.activeElement.blur()")

    def shows(self, name):
        return self.evaluate(f"byId('{name}').checkVisibility()")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    page = Page(tmp_path_factory.mktemp("chromium"))
    yield page
    page.close()


@pytest.fixture
def show(host, browser):
    """Opens the page of one profile, or the comparison of two: recordings or collapsed text."""
    def opened(*profiles, scheme="light"):
        paths = [host.directory / f"profile{i}" for i in range(len(profiles))]
        for path, profile in zip(paths, profiles):
            path.write_text(profile) if isinstance(profile, str) else profile.save(path)
        host.hookprof("report" if len(paths) == 1 else "diff", *paths, "-o", "page.html")
        browser.open(host.directory / "page.html", scheme)
        return browser

    yield opened
    # Only the tests read pixels back, which Chromium advises against.
    assert [one for one in browser.problems if "willReadFrequently" not in str(one)] == []
    assert [url for url in browser.requests if not url.startswith("data:")] == [
        (host.directory / "page.html").as_uri()]


def test_leaks_come_first_with_their_age_and_what_was_lost(show):
    page = show(recordings.shop())
    assert page.text("#title").startswith("Live heap")
    assert page.text("#total") == "10.0 MiB"
    assert page.drawn() == [["all"], ["main", "work"], ["serve", "load", "copy"],
                            ["cache_put", "parse"], ["parse"], ["copy"]]
    page.point_at(*page.place("cache_put"))
    assert page.text("#tip") == (
        "cache_put 6.00 MiB (60.0%), self 6.00 MiB, mean age 3.00 s /src/shop.c in shop")
    assert page.text("#trouble") == "1 loss or warning"
    assert page.texts("#remarks li") == ["99.0% of stacks reached their root (99 of 100).",
                                         "1 stacks were cut (walk_end_depth)."]


def test_every_view_and_value_has_its_total(show):
    page = show(recordings.shop())
    totals = {}
    for number, name in enumerate(page.texts("#views b"), 1):
        page.click(f"#views button:nth-child({number})")
        totals[name] = page.text("#total")
    assert totals == {"live": "10.0 MiB", "alloc": "30.0 MiB", "peak": "20.0 MiB",
                      "mmap": "4.00 MiB", "sock-time": "400 ms", "sock-bytes": "40.0 KiB",
                      "cpu": "100 ms", "wall": "450 ms", "lock": "25.0 ms"}
    page.press("1")
    page.pick("value", "allocations")
    assert page.text("#total") == "1,002 allocations"
    assert page.drawn()[3] == ["parse", "cache_put"]


def test_a_click_zooms_and_the_zoom_outlasts_a_change_of_view(show):
    page = show(recordings.shop())
    page.click_at(*page.place("serve"))
    assert page.drawn()[:4] == [["all"], ["main"], ["serve"], ["cache_put", "parse"]]
    page.press("5")
    assert page.drawn() == [["all"], ["main"], ["serve"], ["query", "reply"]]
    assert page.text("#selected b") == "serve"
    page.press("1")
    page.click("#reset")
    assert page.drawn()[1] == ["main", "work"]


def test_the_keyboard_alone_moves_zooms_and_reaches_every_control(show):
    page = show(recordings.shop())
    page.press("g", "ArrowDown", "ArrowDown", "ArrowRight")
    assert page.text("#selected b") == "load"
    page.press("Enter")
    assert page.drawn() == [["all"], ["main"], ["load"]]
    page.press("Escape")
    assert page.drawn()[1:3] == [["main"], ["serve", "load"]]
    reached = set()
    for _ in range(32):
        page.press("Tab")
        reached.add(page.evaluate("document.activeElement.closest('[id]')?.id"))
    assert reached >= {"theme", "views", "search", "threads", "value", "invert", "reset", "graph",
                       "headers", "rows", "plot"}


@pytest.mark.parametrize("query, answer, listed", [
    ("PARSE", "Matched: 20.0% (2.00 MiB)", ["parse"]),
    ("/^(serve|copy)$/", "Matched: 90.0% (9.00 MiB)", ["copy", "serve"]),
    (".", "Matched: 0% (0 B)", []),
])
def test_search_counts_each_stack_once(show, query, answer, listed):
    page = show(recordings.shop())
    page.press("/", *query)
    assert page.text("#matched") == answer
    assert [row[-1] for row in page.table()] == listed


def test_search_colours_its_matches_and_survives_a_bad_expression(show):
    page = show(recordings.shop())
    before = page.colour("load")
    page.press("/", *"load")
    assert page.colour("load") != before and page.colour("load")[3] == 255 > page.colour("main")[3]
    assert page.evaluate("app.graph.rows[1].map(box => app.graph.matchedShare(box.frame))") == [1 / 9, 0]
    page.press("Escape", *"/(/")
    assert page.text("#matched") == "Not a valid expression"


def test_inversion_starts_from_the_leaves(show):
    page = show(recordings.shop())
    page.press("i")
    assert page.drawn()[:3] == [["all"], ["cache_put", "copy", "load"],
                                ["serve", "parse", "work", "main"]]
    page.point_at(*page.place("copy"))
    assert "3.00 MiB (30.0%)" in page.text("#tip")


def test_the_table_sorts_and_counts_recursion_once(show):
    page = show(recordings.shop())
    assert page.table()[:2] == [["6.00 MiB", "6.00 MiB", "cache_put"], ["3.00 MiB", "3.00 MiB", "copy"]]
    assert ["0 B", "2.00 MiB", "parse"] in page.table()
    page.click("#headers th:nth-child(2) button")
    assert [row[-1] for row in page.table()[:3]] == ["main", "serve", "cache_put"]
    page.click("#headers th:nth-child(3) button")
    names = [row[-1] for row in page.table()]
    page.press("Enter")
    assert names == sorted(names) == [row[-1] for row in page.table()][::-1]


def test_a_function_from_the_table_shows_its_callees_or_callers(show):
    page = show("main;a;f;x 4\nmain;b;f;x 2\nmain;b;f;f;y 1\nmain;c 9\n")
    page.press("/", "f")
    page.click("#rows tr")
    assert page.drawn() == [["f"], ["x", "f"], ["y"]]
    assert "7 (43.8%)" in page.text("#selected")
    page.press("i")
    assert page.drawn() == [["f"], ["a", "b"], ["main", "main"]]


def test_threads_peers_operations_and_labels_filter(show):
    page = show(recordings.shop())
    page.pick("threads", "worker tid=101")
    assert page.drawn() == [["all"], ["work"], ["copy"]]
    assert page.text("#remark").startswith("10.0% of the view.")
    page.press("5")
    page.pick("peers", "unix /run/web")
    assert (page.text("#total"), page.drawn()[-1]) == ("100 ms", ["reply"])
    page.pick("operations", "receive")
    assert page.text("#empty") == "No stack passes these filters." and not page.shows("graph")
    page.press("7")
    page.pick("labels", "route=/cart")
    assert (page.text("#total"), page.drawn()[-1]) == ("70.0 ms", ["parse"])


def test_the_heap_is_plotted_beside_rss(show):
    page = show(recordings.shop())
    assert page.text("#reading") == "At 4.00 s: live heap 10.0 MiB RSS 16.0 MiB"
    page.click("#plot")
    page.press("ArrowLeft")
    assert page.text("#reading") == "At 1.00 s: live heap 4.00 MiB RSS 10.0 MiB"
    assert page.evaluate("[...document.querySelectorAll('polyline')].map(l => l.points.length)") == [5, 5]
    assert page.texts("#residency td")[:4] == ["16.0 MiB", "resident (RSS) when last seen",
                                               "10.0 MiB", "live heap"]
    page.press("7")
    assert not page.shows("memory")


def test_the_plot_follows_the_chosen_process(show):
    made = Recording("nativemem", timeline=[(0, 0, 0), (9, MIB, 2 * MIB)])
    child = made.process(200, "child", timeline=[(0, 0, 0), (9, 5 * MIB, 6 * MIB)])
    made.row("live", "main", MIB)
    made.row("live", "main", 5 * MIB, process=child)
    page = show(made)
    assert page.drawn()[1] == ["[child pid=200]", "[shop pid=100]"]
    assert "live heap 5.00 MiB" in page.text("#reading")
    page.pick("processes", "shop")
    assert "live heap 1.00 MiB" in page.text("#reading")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_switched(show, scheme):
    page = show(recordings.shop(), scheme=scheme)
    seen = []
    for _ in range(2):
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        seen.append((int(background[4:].split(",")[0]), sum(page.colour("main"))))
        page.press("t")
    light, dark = seen if scheme == "light" else reversed(seen)
    assert light[0] > 128 > dark[0] and light[1] > dark[1]


def test_each_module_has_a_colour(show):
    made = Recording("cpu")
    made.mapping_of["inflate"] = made.add(recordings.MAPPINGS, "/lib/libz.so.1", "", 0, 0, 0)
    made.row("cpu", "main load inflate", 1)
    page = show(made)
    assert page.text("#legend") == "shoplibz.so.1"
    main, load, inflate = (page.colour(name)[1] for name in ("main", "load", "inflate"))
    assert inflate > max(main, load)


def test_a_comparison_is_red_for_growth_and_blue_for_less_and_keeps_what_is_gone(show):
    page = show("m;grew 10\nm;shrank 30\nm;gone 20\nm;same 40\n",
                "m;grew 80\nm;shrank 10\nm;new 70\nm;same 40\n")
    assert page.text("#total") == "+100 (+100%), from 100 to 200"
    redness = {name: page.colour(name)[0] - page.colour(name)[2] for name in page.drawn()[2]}
    assert redness["new"] > redness["grew"] > redness["same"] == 0
    assert 0 > redness["shrank"] > redness["gone"]
    assert page.table()[0] == ["+70", "+70", "10", "80", "grew"]
    assert [row[0] for row in page.table()] == ["+70", "+70", "-20", "-20", "0", "0"]
    page.click("#scale")
    assert ["-40", "-40", "80", "40", "same"] in page.table()


def test_hostile_names_stay_text(show):
    page = show(recordings.hostile())
    assert page.drawn() == [["all"], ["main"], HOSTILE_NAMES]
    assert [row[-1] for row in page.table()] == [*HOSTILE_NAMES, "main"]
    assert page.text("h1") == HOSTILE_NAMES[0]
    for i, name in enumerate(HOSTILE_NAMES):
        page.point_at(*page.place(name))
        assert page.text("#tip b") == name
        assert all(name in page.texts(f"#{menu} option")[i + 1] for menu in ("threads", "peers", "labels"))
        assert f"Warning: {name}" in page.texts("#remarks li")
    assert page.evaluate("[typeof hacked, document.scripts.length, document.images.length]") == [
        "undefined", 2, 0]


def test_an_empty_profile_says_why(show):
    page = show(Recording("nativelock"))
    assert page.shows("empty") and page.text("#empty").startswith("No wait was sampled.")
    page.press("i", "t", "0", "/", "x")


def test_a_long_trunk_is_scrolled_past(show):
    trunk = ";".join(f"f{i}" for i in range(60))
    page = show(f"{trunk};left 1\n{trunk};right 1\n")
    page.point_at(*page.place("right"))
    assert (page.text("#selected b"), page.text("#tip b")) == ("f59", "right")


def test_a_label_loses_its_templates_and_scopes_before_its_end(show):
    page = show("main 1\n")
    labels = page.evaluate("""[60, 30, 20, 12, 8].map(room => shorten(
        {measureText: text => ({width: text.length})}, "db::Table<Key, Pair<A, B>>::lookup_row", room))""")
    assert labels == ["db::Table<Key, Pair<A, B>>::lookup_row", "db::Table::lookup_row",
                      "Table::lookup_row", "lookup_row", "lookup_…"]


def test_the_deepest_stack_can_be_scrolled_to_its_leaf(show):
    page = show(";".join(f"f{i}" for i in range(20000)) + " 1\n")
    page.evaluate("byId('graph').scrollTop = 1e9")
    page.settle()
    page.point_at(*page.place("f19999"))
    assert page.text("#tip b") == "f19999" and page.colour("f19999")[3] == 255


def test_drawing_100000_stacks_takes_no_more_boxes_than_the_screen_holds(show):
    chance = random.Random(1)
    stacks = {";".join(f"fn{depth}_{int(chance.expovariate(0.6))}" for depth in range(14)): 1
              for _ in range(101000)}
    assert len(stacks) >= 100000
    page = show("".join(f"{stack} 3\n" for stack in stacks))
    for keys in [], ["i"]:
        page.press(*keys)
        assert page.text("#total") == f"{3 * len(stacks):,}"
        assert 500 < page.evaluate("app.graph.rows.flat().length") < 15 * 1280 / 1.5
    assert page.evaluate("document.querySelectorAll('*').length") < 2500
    page.press("/", *"fn3_0")
    assert f"({3 * sum('fn3_0' in stack for stack in stacks):,})" in page.text("#matched")
