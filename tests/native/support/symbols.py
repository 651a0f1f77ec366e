"""Asks the symbolizer and llvm-symbolizer about addresses in ELF files."""
import json
import os
import random
import re
import subprocess
from collections import namedtuple

from harness import ROOT

Frame = namedtuple("Frame", "name system_name file line")
Answers = namedtuple("Answers", "outcome frames")


def tool(*argv, **options):
    return subprocess.run([str(word) for word in argv], check=True, text=True,
                          stdout=subprocess.PIPE, **options).stdout


def internal_program(host, source, *flags):
    """A program linked against the code under test."""
    archive = host.build_directory / "internal.a"
    # The archive's age is in the flags so that the harness relinks when it changes.
    return host.program(source, f"-I{ROOT / 'src'}", archive, "-ldl", *flags,
                        f"-DARCHIVE_TIME={archive.stat().st_mtime_ns}")


def symbolize(host, path, addresses, *options, **run_options):
    addresses = sorted(set(addresses))
    listing = host.directory / "addresses"
    listing.write_text("".join(f"{address:x}\n" for address in addresses))
    with open(listing) as stdin:
        result = host.run(internal_program(host, "symbol/symbolize.c"), path, *options,
                          stdin=stdin, **run_options)
    outcome, *lines = result.stdout.splitlines()
    frames = {address: [] for address in addresses}
    for line in lines:
        address, name, system_name, file, number = line.split("\t")
        frames[int(address, 16)].append(Frame(name, system_name, file, int(number)))
    return Answers(outcome, frames)


def names_at(host, path, address, *options, **run_options):
    answers = symbolize(host, path, [address], *options, **run_options)
    return [frame.name for frame in answers.frames[address]]


def functions(path, *nm_options):
    """From the name of each function, without a version, to the range of its addresses."""
    found = {}
    for line in tool("llvm-nm", "--defined-only", "-S", *nm_options, path).splitlines():
        start, size, kind, name = line.split(maxsplit=3)
        if kind in "tTW":
            found[name.split("@")[0]] = range(int(start, 16), int(start, 16) + int(size, 16))
    return found


def sample_addresses(path, count, *nm_options):
    inside = [code for code in functions(path, *nm_options).values() if code]
    generator = random.Random(1)
    return {generator.choice(code) for code in generator.choices(inside, map(len, inside), k=count)}


def separate_debug_file(program, stripped, debug, link=True):
    """Splits a program as distributions do."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    stripped.parent.mkdir(parents=True, exist_ok=True)
    tool("llvm-objcopy", "--only-keep-debug", "--compress-debug-sections=zlib", program, debug)
    tool("llvm-objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []),
         program, stripped)


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", path))[1]


def llvm_frames(path, addresses):
    output = tool("llvm-symbolizer", f"--obj={path}", "--output-style=JSON", "--no-demangle",
                  input="".join(f"{address:#x}\n" for address in addresses),
                  env={**os.environ, "DEBUGINFOD_URLS": ""})
    return {int(answer["Address"], 16):
            [Frame("", frame["FunctionName"], frame["FileName"], frame["Line"])
             for frame in answer["Symbol"]] for answer in map(json.loads, output.splitlines())}


def same_place(ours, theirs):
    # Outside DWARF, LLVM guesses a file from the symbol table.
    if not ours.file:
        return theirs.line == 0
    # LLVM 14 puts a relative compilation directory in front of itself.
    return (ours.line == theirs.line
            and os.path.normpath(theirs.file).endswith(os.path.normpath(ours.file)))


def differences(ours, theirs):
    """The addresses whose frames differ. The last frame's name may be any alias, so is left out."""
    def agree(mine, other):
        return (len(mine) == len(other)
                and all(map(same_place, mine, other))
                and all(a.system_name == b.system_name for a, b in zip(mine[:-1], other)))

    return {hex(address): (frames, theirs[address]) for address, frames in ours.items()
            if not agree(frames, theirs[address])}
