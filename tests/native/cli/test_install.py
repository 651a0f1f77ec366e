"""`make dist`, and `make install` from what it packs."""
import os
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import PROGRAMS, ROOT, Stacks

pytestmark = pytest.mark.only_on("glibc", reason="the rules are the same for every port")

PREFIX = "/opt/hook prof"
FILES = {"bin/hookprof": 0o755, "lib/libhookprof.so": 0o644, "lib/pkgconfig/hookprof.pc": 0o644,
         "include/hookprof.h": 0o644, "share/man/man1/hookprof.1": 0o644}


def output_of(*argv, **options):
    result = subprocess.run(list(map(str, argv)), text=True, capture_output=True, **options)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def make(directory, *arguments, **env):
    """As a user would, without the settings of a make that runs the tests."""
    return output_of("make", "-s", "-j2", "-C", directory, *arguments, umask=0o077,
                     env={"PATH": os.environ["PATH"], **env})


def files_under(directory):
    return {str(path.relative_to(directory)): path.stat().st_mode & 0o777
            for path in directory.rglob("*") if path.is_file()}


def check_program_that_uses_the_library(host, tree, version):
    env = {**os.environ, "PKG_CONFIG_PATH": str(tree / "lib" / "pkgconfig")}
    assert output_of("pkg-config", "--modversion", "hookprof", env=env).strip() == version
    assert shlex.split(output_of("pkg-config", "--libs", "hookprof", env=env)) == [
        f"-L{PREFIX}/lib", "-lhookprof"]
    flags = output_of("pkg-config", f"--define-variable=prefix={tree}", "--cflags", "--libs",
                      "hookprof", env=env)
    program = host.directory / "user"
    output_of("gcc", PROGRAMS / "cli" / "uses_library.c", *shlex.split(flags), "-o", program)
    host.run(program, env={"LD_LIBRARY_PATH": tree / "lib"})
    assert host.stacks("user.collapsed").ending("main").total == 4242


@pytest.mark.parametrize("prefix, staging, real_prefix, real_staging", [
    ("~/.local", "", "{home}/.local", ""),
    ("~", "", "{home}", ""),
    ("~/a  b/~", "", "{home}/a  b/~", ""),
    ("{relative}/x/../a b", "", "{home}/a b", ""),
    ("/~/usr", "~/st age", "/~/usr", "{home}/st age"),
    ("", "{relative}/st age", "", "{home}/st age"),
])
def test_a_prefix_may_start_with_a_tilde_or_be_relative(host, prefix, staging, real_prefix,
                                                        real_staging):
    home = host.directory / "my home"
    home.mkdir()
    places = {"home": home, "relative": os.path.relpath(home, ROOT)}
    settings = ("--old-file=all", f"BUILD={host.build_directory}",
                f"PREFIX={prefix.format(**places)}", f"DESTDIR={staging.format(**places)}")
    real_prefix = real_prefix.format(**places)
    tree = Path(real_staging.format(**places) + real_prefix)
    make(ROOT, "install", *settings, HOME=home)
    assert files_under(tree) == FILES
    first_line = (tree / "lib/pkgconfig/hookprof.pc").read_text().splitlines()[0]
    assert shlex.split(first_line) == [f"prefix={real_prefix}"]
    make(ROOT, "uninstall", *settings, HOME=home)
    assert files_under(home) == {}


def test_the_tarball_installs_a_tree_that_works_wherever_it_is_moved(host):
    """One test, since it takes a whole build."""
    tarball = make(ROOT, "dist", f"BUILD={host.directory}").split()[-1]
    with tarfile.open(tarball) as archive:
        names = archive.getnames()
    (top,) = {name.split("/")[0] for name in names}
    version = top.removeprefix("hookprof-")
    assert not [name for name in names if "/build/" in name or "/.git/" in name]
    output_of("tar", "-xf", tarball, "-C", host.directory)
    source = host.directory / top

    staging = host.directory / "staging"
    settings = ("CFLAGS=-O0", f"PREFIX={PREFIX}", f"DESTDIR={staging}")
    make(source, "install", *settings)
    assert files_under(staging) == {f"{PREFIX[1:]}/{name}": mode for name, mode in FILES.items()}
    tree = shutil.copytree(staging / PREFIX[1:], host.directory / "moved")
    make(source, "uninstall", *settings)
    assert files_under(staging) == {}
    again = source / make(source, "dist").split()[-1]
    assert again.read_bytes() == open(tarball, "rb").read()
    shutil.rmtree(source)

    link = host.directory / "hookprof"
    link.symlink_to(tree / "bin" / "hookprof")
    assert host.run(link, "--version").stdout == f"hookprof {version}\n"
    report = host.run(link, "run", "-e", "nativemem,collapsed", host.program("cli/puppet.c"),
                      "leak=99")
    assert Stacks.parse(report.stderr).ending("leak").total == 99
    check_program_that_uses_the_library(host, tree, version)
    manual = output_of("groff", "-man", "-ww", "-Tascii", tree / "share/man/man1/hookprof.1")
    assert f"hookprof {version}" in manual
