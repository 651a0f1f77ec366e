"""symbol_seeds.py CORPUS: writes first inputs for the symbol fuzzers, from this machine's compilers."""
import re
import subprocess
import sys
import zlib
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
PROGRAM = TESTS / "fuzz" / "symbol_seed.cpp"
DIALECTS = ["g++ -gdwarf-4", "g++ -gdwarf-5", "g++ -gdwarf-5 -gdwarf64", "clang++ -gdwarf-4",
            "clang++ -gdwarf-5 -ffunction-sections"]
CONTAINERS = ["g++", "g++ -s", "g++ -g -gz=zlib", "g++ -g -Wl,--compress-debug-sections=zlib-gnu"]
# As dwarf_fuzz.c takes them.
SECTIONS = "info abbrev aranges line str line_str str_offsets addr ranges rnglists".split()


def link(compiler: str, output: Path) -> bytes:
    subprocess.run([*compiler.split(), "-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,--build-id",
                    "-Wl,-z,norelro,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16",
                    "-Wl,-Ttext-segment=0x1000", PROGRAM, "-o", output], check=True)
    return output.read_bytes()


def dwarf_sections(compiler: str, output: Path) -> bytes:
    image = link(compiler, output)
    table = subprocess.check_output(["readelf", "-SW", output], text=True)
    found = {name: image[int(offset, 16):][:int(size, 16)] for name, offset, size
             in re.findall(r"\.debug_(\w+) +\w+ +\w+ (\w+) (\w+)", table)}
    return b"".join(found.get(name, b"") + b"=SECTION=" for name in SECTIONS)


def deflated(level: int, strategy: int) -> bytes:
    stream = zlib.compressobj(level, wbits=-15, strategy=strategy)
    text = PROGRAM.read_bytes()
    return stream.compress(text) + stream.flush(zlib.Z_SYNC_FLUSH) + stream.compress(text) + stream.flush()


def names() -> list[bytes]:
    examples = (TESTS / "unit" / "symbol_demangle_test.c").read_bytes()
    return re.findall(rb'"(_[RZ][^"]+)"', examples) + [
        b"void (*a::operator< <int>(int) const &)(char)",
        b"virtual thunk to f[abi:x](int)::{lambda()#1}::operator int (*)()() const"]


def main(corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    scratch = corpus / "seed.so"
    seeds = {
        "elf": [link(compiler, scratch) for compiler in CONTAINERS],
        "dwarf": [dwarf_sections(compiler, scratch) for compiler in DIALECTS],
        "inflate": [deflated(0, 0), deflated(9, 0), deflated(6, zlib.Z_FIXED)],
        "demangle": names(),
        "perf_map": [b"1000 10 JS:*parse app.js:1\n0x1008 0x1000 void Main.run()\r\n"],
    }
    scratch.unlink()
    for fuzzer, inputs in seeds.items():
        (corpus / fuzzer).mkdir(exist_ok=True)
        for number, data in enumerate(inputs):
            (corpus / fuzzer / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
