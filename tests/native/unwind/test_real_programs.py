"""Debian's own programs under the agent: the same output, and stacks that reach their root."""
from pathlib import Path

import pytest

from harness import needs_debian_binaries

pytestmark = needs_debian_binaries

PYTHON = """
import ctypes, json, re, sqlite3, threading
records = [{"id": i, "name": f"item-{i}"} for i in range(5000)]
thread = threading.Thread(target=lambda: print(len(json.loads(json.dumps(records)))))
thread.start()
thread.join()
print(sum(len(re.findall(r"\\d", record["name"])) for record in records))
print(sqlite3.connect(":memory:").execute("select hex(zeroblob(9))").fetchone())
libc = ctypes.CDLL(None)
compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
libc.qsort((ctypes.c_int * 50)(), 50, 4, compare(lambda a, b: len(bytes(100000)) * 0))
"""
PERL = r"""
use POSIX; use List::Util qw(sum);
my %names = map { ("item-$_" => [($_) x 5]) } 1 .. 20000;
print sum(map { length } sort { $a cmp $b } grep { /7$/ } keys %names), " ", floor(2.5), "\n";
"""
NODE = """
const hash = require("crypto").createHash("sha1");
function record(i) { return {id: i, name: `item-${i}`.replace(/\\d/g, digit => digit + digit)}; }
for (let round = 0; round < 30; round++) {
    const text = JSON.stringify(Array.from({length: 3000}, (_, i) => record(i)));
    hash.update(require("zlib").deflateSync(Buffer.from(text)));
}
require("fs").promises.readFile(process.execPath + "x").catch(() => console.log(hash.digest("hex")));
"""
JAVA = """
import java.nio.ByteBuffer;
import java.util.zip.Deflater;

public class Job {
    static long step(int i) {
        if (i % 200 == 0)
            new Deflater().end();
        return ByteBuffer.allocateDirect(1000).capacity() + ("item-" + i).hashCode();
    }

    public static void main(String[] arguments) {
        System.out.println(java.util.stream.IntStream.range(0, 20000).mapToLong(Job::step).sum());
    }
}
"""
# The loop is compiled while it runs, into code that has no way to return and no frame pointer.
JAVA_LOOP = """
public class Loop {
    public static void main(String[] arguments) {
        long sum = 0;
        for (int i = 0; i < 20000000; i++) {
            sum += i * 31L % 7;
            if (i % 4000 == 0)
                sum += java.nio.ByteBuffer.allocateDirect(10000).capacity();
        }
        System.out.println(sum);
    }
}
"""


def python(directory):
    return "/usr/bin/python3", "-c", PYTHON


def perl(directory):
    return "/usr/bin/perl", "-e", PERL


def node(directory):
    return "/usr/bin/node", "-e", NODE


def git(directory):
    for name, step in ("old", 7), ("new", 11):
        (directory / name).write_text("".join(f"line {i * (i % step)}\n" for i in range(5000)))
    return "/usr/bin/git", "diff", "--no-index", "--word-diff", "--histogram", "old", "new"


def clang(directory):
    (directory / "job.cpp").write_text(
        "#include <map>\nint count(std::map<int, int> &m) { return m[1]++; }\n")
    return "/usr/bin/clang++", "-O2", "-S", "-o", "-", "job.cpp"


def java(directory):
    (directory / "Job.java").write_text(JAVA)
    return "/usr/bin/java", "-XX:-UsePerfData", "Job.java"


def java_loop(directory):
    (directory / "Loop.java").write_text(JAVA_LOOP)
    return "/usr/bin/java", "-XX:-UsePerfData", "Loop.java"


def entry_point(program):
    """The program's file name, and the address that its ELF header says it starts at."""
    path = Path(program).resolve()
    with open(path, "rb") as file:
        return path.name, int.from_bytes(file.read(32)[24:], "little")


def is_root(frame, name, entry):
    """Judged by the frame itself, not by the unwinder's word."""
    module, _, offset = frame.partition("+0x")
    if offset:
        return module == name and 0 < int(offset, 16) - entry < 64
    return frame in ("_start", "_dl_start_user", "clone", "clone3", "__clone", "__clone3")


@pytest.mark.parametrize("job, share", [
    (python, 0.999), (perl, 0.999), (git, 0.999), (clang, 0.999), (node, 0.95), (java, 0.95),
    (java_loop, 0.95),
], ids=["python", "perl", "git", "clang", "node", "java", "java-loop"])
def test_a_program_runs_unchanged_and_its_stacks_reach_their_root(host, job, share):
    argv = job(host.directory)
    bare = host.run(*argv, status=None)
    profile = host.profile("nativemem=0,nolines", *argv, status=bare.returncode)
    assert bare.stdout and (profile.stdout, profile.stderr) == (bare.stdout, bare.stderr)
    entry = entry_point(argv[0])
    rooted = sum(size for stack, size in profile.stacks.items() if is_root(stack[0], *entry))
    assert rooted >= share * profile.stacks.total > 1_000_000
    assert profile.counters["walk_end_root"] >= share * profile.counters["samples_total"]
