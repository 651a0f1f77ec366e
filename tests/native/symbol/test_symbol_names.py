"""Which file is read for a module, and which symbol names an address. Never a wrong name."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import needs_cxx, needs_debian_binaries
from symbols import (build_id, functions, internal_program, names_at, separate_debug_file,
                     symbolize, tool)

LIBRARIES = Path("/usr/lib") / tool("gcc", "-print-multiarch").strip()


@pytest.fixture
def program(host):
    return host.program("symbol/inlines.c", "-Wl,--build-id")


@pytest.fixture
def other_program(host):
    return host.program("symbol/assembly.c", "-Wl,--build-id")


def outcome_and_names(host, path, address, *options):
    answers = symbolize(host, path, [address], *options)
    return answers.outcome, [frame.name for frame in answers.frames[address]]


def status_options(path):
    status = path.stat()
    return f"inode={status.st_ino}", f"size={status.st_size}", f"mtime={status.st_mtime_ns}"


def test_the_plainest_alias_names_the_whole_function(host, program):
    outer = functions(program)["outer"]
    frames = symbolize(host, program, outer).frames
    assert {tuple(found) for found in frames.values()} == {(("outer", "outer", "", 0),)}


def test_a_clone_has_its_function_s_name_and_its_own_system_name(host, program):
    clones = {name: code for name, code in functions(program).items()
              if name.startswith("private_function.")}
    assert clones
    for name, code in clones.items():
        (frame,) = symbolize(host, program, [code.start]).frames[code.start]
        assert (frame.name, frame.system_name) == ("private_function", name)


def test_a_stripped_library_keeps_only_its_exported_names(host):
    library = host.library("symbol/inlines.c")
    tool("llvm-objcopy", "--strip-all", library, host.directory / "stripped")
    code = {name.split(".")[0]: code.start for name, code in functions(library).items()}
    frames = symbolize(host, host.directory / "stripped", code.values()).frames
    assert frames[code["outer"]][0].name == "outer"
    assert frames[code["private_function"]] == []


def test_an_address_past_a_symbol_s_end_has_no_name(host, other_program):
    code = functions(other_program)["short_function"]
    assert names_at(host, other_program, code.stop - 1) == ["short_function"]
    assert names_at(host, other_program, code.stop) == []


def test_a_symbol_without_a_size_ends_where_another_function_starts(host, other_program):
    following = functions(other_program)["next_function"].start
    assert names_at(host, other_program, following - 1) == ["unsized_function"]
    tool("llvm-objcopy", "--strip-symbol=next_function", other_program, host.directory / "copy")
    assert names_at(host, host.directory / "copy", following - 1) == ["unsized_function"]
    assert names_at(host, host.directory / "copy", following + 4) == []


def check_stub_of_puts(host, program):
    """Follows the last call in main but one, which is that of puts."""
    listing = tool("llvm-objdump", "--disassemble-symbols=main", "--no-show-raw-insn", program)
    targets = [int(target, 16) for target in re.findall(r"\s(?:callq|bl)\s+0x(\w+)", listing)]
    frames = symbolize(host, program, [targets[-2], targets[-2] + 4], "lines").frames
    assert list(frames.values()) == [[("puts@plt", "puts@plt", "", 0)]] * 2


def test_a_plt_stub_is_named_for_its_target(host, program):
    check_stub_of_puts(host, program)


@needs_debian_binaries
@pytest.mark.parametrize("flags", [
    "-fuse-ld=lld", "-fuse-ld=mold", "-fuse-ld=gold", "-no-pie", "-Wl,-z,now",
    "-fcf-protection -Wl,-z,ibtplt"])
def test_every_linker_s_layout_gives_the_same_names(host, flags):
    program = host.program("symbol/inlines.c", *flags.split())
    check_stub_of_puts(host, program)
    assert names_at(host, program, functions(program)["main"].start) == ["main"]


@needs_debian_binaries
def test_a_file_that_patchelf_rearranged_gives_the_same_names(host, program):
    patched = Path(shutil.copy(program, host.directory))
    tool("patchelf", "--set-rpath", "/long" * 2000, "--add-needed", "libm.so.6", patched)
    check_stub_of_puts(host, patched)
    assert names_at(host, patched, functions(program)["main"].start,
                    f"id={build_id(program)}") == ["main"]


@needs_debian_binaries
def test_libc_s_functions_have_their_public_names(host):
    libc = LIBRARIES / "libc.so.6"
    names = ["malloc", "free", "calloc", "realloc", "read", "open", "pthread_mutex_lock",
             "__libc_start_main", "puts"]
    code = functions(libc, "-D")
    frames = symbolize(host, libc, [code[name].start for name in names]).frames
    assert [frames[code[name].start][0].name for name in names] == names


@needs_debian_binaries
def test_libc_s_stubs_for_its_own_ifuncs_are_named(host):
    libc = LIBRARIES / "libc.so.6"
    start, size = re.search(r" \.plt +PROGBITS +(\w+) \w+ (\w+)", tool("readelf", "-SW", libc)).groups()
    frames = symbolize(host, libc, range(int(start, 16), int(start, 16) + int(size, 16), 8)).frames
    assert "strlen@plt" in {frame.name for found in frames.values() for frame in found}


def test_a_replaced_file_is_caught_by_its_build_id(host, program, other_program):
    address = functions(other_program)["main"].start
    assert outcome_and_names(host, other_program, address, f"id={build_id(other_program)}") == (
        "read", ["main"])
    assert outcome_and_names(host, other_program, address, f"id={build_id(program)}") == (
        "replaced", [])


def test_a_file_without_a_build_id_is_known_by_its_status(host, program):
    copy = Path(shutil.copy(program, host.directory))
    address, status = functions(program)["main"].start, status_options(copy)
    assert outcome_and_names(host, copy, address, *status) == ("read", ["main"])
    os.utime(copy, ns=(1, 1))
    assert outcome_and_names(host, copy, address, *status) == ("replaced", [])


def test_what_is_no_regular_file_is_missing(host):
    os.mkfifo(host.directory / "pipe")
    for name in ("absent", "pipe", "."):
        assert outcome_and_names(host, host.directory / name, 0x1000) == ("missing", [])


def test_a_container_s_file_is_read_through_its_root(host, program, other_program):
    path = Path(shutil.copy(other_program, host.directory / "app"))
    inside = host.directory / "root" / path.relative_to("/")
    inside.parent.mkdir(parents=True)
    shutil.copy(program, inside)
    assert names_at(host, path, functions(program)["outer"].start,
                    f"root={host.directory / 'root'}") == ["outer"]


@pytest.mark.not_on("aarch64", reason="/proc/PID/exe of an emulated program is the emulator")
def test_a_deleted_program_is_read_through_its_live_process(host):
    built = host.program("symbol/waits.c", "-Wl,--build-id", "-ldl")
    copy = Path(shutil.copy(built, host.directory))
    options = (copy, functions(built)["main"].start, f"id={build_id(built)}")
    with host.spawn(copy, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        copy.unlink()
        assert outcome_and_names(host, *options) == ("missing", [])
        assert outcome_and_names(host, *options, f"pid={process.pid}") == ("read", ["main"])


@needs_debian_binaries
def test_a_replaced_library_is_read_from_its_mapping_where_that_is_allowed(host, other_program):
    built = host.library("symbol/inlines.c")
    copy = Path(shutil.copy(built, host.directory))
    with host.spawn(host.program("symbol/waits.c", "-Wl,--build-id", "-ldl"), copy,
                    stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        os.rename(shutil.copy(other_program, host.directory), copy)
        links = Path(f"/proc/{process.pid}/map_files")
        allowed = any(os.path.exists(links / name) for name in os.listdir(links))
        found = outcome_and_names(host, copy, functions(built)["outer"].start,
                                  f"id={build_id(built)}", f"pid={process.pid}")
    assert found == (("read", ["outer"]) if allowed else ("replaced", []))


@pytest.mark.parametrize("place", ["bin", "bin/.debug", "root/usr/lib/debug/{directory}/bin"])
@pytest.mark.parametrize("mode", [(), ("host",)], ids=["mapped", "copied"])
def test_a_debug_link_is_followed_if_its_sum_matches(host, program, place, mode):
    stripped = host.directory / "bin" / "app"
    debug = host.directory / place.format(directory=host.directory) / "app.debug"
    separate_debug_file(program, stripped, debug)
    question = (host, stripped, functions(program)["outer"].start, f"root={host.directory}/root",
                *mode)
    assert names_at(*question) == ["outer"]
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert names_at(*question) == []


def test_a_debug_link_is_looked_for_beside_the_target_of_a_symbolic_link(host, program):
    separate_debug_file(program, host.directory / "opt/app", host.directory / "opt/app.debug")
    (host.directory / "link").symlink_to("opt/app")
    assert names_at(host, host.directory / "link", functions(program)["outer"].start) == ["outer"]


def test_a_debug_file_found_by_build_id_outlives_its_program(host, program, other_program):
    identity = build_id(program)
    stripped = host.directory / "app"
    debug = host.directory / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
    separate_debug_file(program, stripped, debug, link=False)
    question = (host, stripped, functions(program)["main"].start, f"id={identity}",
                f"root={host.directory}")
    assert outcome_and_names(*question) == ("read", ["main"])
    stripped.unlink()
    assert outcome_and_names(*question) == ("read", ["main"])
    shutil.copy(other_program, debug)
    assert outcome_and_names(*question) == ("missing", [])


@needs_debian_binaries
def test_the_vdso_is_read_from_memory_if_it_is_the_same(host):
    line = next(line for line in open("/proc/self/maps") if "[vdso]" in line)
    start, end = (int(number, 16) for number in line.split()[0].split("-"))
    image = host.directory / "vdso"
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        image.write_bytes(memory.read(end - start))
    address = next(code.start for name, code in functions(image, "-D").items()
                   if name.endswith("clock_gettime"))
    identity = "".join(re.findall(r"Build ID: (\w+)", tool("readelf", "-n", image)))
    (name,) = names_at(host, "[vdso]", address, f"id={identity}")
    assert name.endswith("clock_gettime")
    assert outcome_and_names(host, "[vdso]", address, "id=0123") == ("replaced", [])


@needs_debian_binaries
@pytest.mark.parametrize("library, expected", [
    ((), "_ZN4shop4TillIiE4ringEi clean absent"),
    (("libstdc++.so.6",), "shop::Till<int>::ring clean loaded"),
    (("libc++abi.so.1",), "shop::Till<int>::ring clean absent")])
def test_a_host_lends_its_demangler_but_is_never_given_one(host, library, expected):
    program = internal_program(host, "symbol/cxx_host.c")
    assert host.run(program, *library).stdout.split() == expected.split()


@needs_debian_binaries
@pytest.mark.parametrize("symbol, options, name", [
    ("_ZN4shop4Till4ringEi", (), "shop::Till::ring"),
    ("_ZN4shop4TillIiE4ringEi", (), "_ZN4shop4TillIiE4ringEi"),
    ("_ZN4shop4TillIiE4ringEi", ("demangler=libstdc++.so.6",), "shop::Till<int>::ring")])
def test_names_come_while_another_thread_holds_the_loader(host, program, symbol, options, name):
    renamed = host.directory / "renamed"
    tool("llvm-objcopy", f"--redefine-sym=main={symbol}", program, renamed)
    assert names_at(host, renamed, functions(program)["main"].start, "host", "locked",
                    *options) == [name]


@needs_cxx
def test_a_long_name_is_demangled_on_a_small_stack(host, program):
    renamed = host.directory / "renamed"
    tool("llvm-objcopy", f"--redefine-sym=main=_Z4deep{'P' * 900}i", program, renamed)
    smallest_stack = 128 << 10 if host.port.name == "aarch64" else 24 << 10
    assert names_at(host, renamed, functions(program)["main"].start,
                    f"stack={smallest_stack}") == ["deep"]


@needs_debian_binaries
def test_a_host_maps_only_files_whose_code_it_runs(host):
    """A mapped file that somebody truncates would kill the host with SIGBUS."""
    def mapped_files(path, *options):
        (host.directory / "addresses").write_text(f"{functions(path, '-D')['main'].start:x}\n")
        with open(host.directory / "addresses") as stdin:
            trace = host.run("strace", "-fy", "-etrace=mmap", symbolizer, path, "lines", *options,
                             stdin=stdin)
        assert "\tmain\t" in trace.stdout
        return {Path(name).name for name in re.findall(r"MAP_PRIVATE, \d+<(.*?)>", trace.stderr)}

    symbolizer = internal_program(host, "symbol/symbolize.c", "-rdynamic")
    plugin = host.directory / "plugin"
    separate_debug_file(host.library("symbol/inlines.c"), plugin, host.directory / "plugin.debug")
    assert {"plugin", "plugin.debug"} <= mapped_files(plugin)
    assert not {"plugin", "plugin.debug"} & mapped_files(plugin, "host")
    assert symbolizer.name in mapped_files(symbolizer, "host")
