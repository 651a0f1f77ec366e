"""However a program ends, it does end, with its own status, and its profile is written."""
import os
import shutil
import signal

import pytest

from harness import needs_cxx, needs_exec
from scenes import EVERY_EVENT, FIRST, THREADLESS, files_in, sizes

STATUS = 7


@pytest.fixture
def endings(host):
    return host.program("safety/endings.c", "-Wl,-z,now")


@pytest.mark.parametrize("call", ["exit", "quick_exit", "_exit", "_Exit"])
@pytest.mark.parametrize("scene", ["plainly", "on_tiny_signal_stack", "on_smallest_thread"])
def test_each_kind_of_exit_writes_the_profile(host, endings, scene, call):
    profile = host.profile(EVERY_EVENT, endings, scene, call, status=STATUS)
    assert sizes(profile.stacks) == FIRST and profile.stderr == ""


@needs_cxx
@pytest.mark.parametrize("call", ["exit", "quick_exit", "_exit"])
def test_an_exit_from_a_handler_keeps_out_of_the_allocator(host, endings, call):
    preload = [host.agent, host.library("safety/locking_allocator.c")]
    profile = host.profile(THREADLESS, endings, "in_handler_inside_malloc", call,
                           host.library("chaos/throwing_plugin.cpp"), preload=preload,
                           status=STATUS)
    assert sizes(profile.stacks) == FIRST and profile.stacks.through("plugin_work")


@needs_cxx
@pytest.mark.parametrize("call", ["quick_exit", "_exit"])
def test_an_abrupt_exit_ends_a_deadlocked_process(host, endings, call):
    profile = host.profile(THREADLESS, endings, "while_loader_is_stuck", call,
                           host.library("chaos/throwing_plugin.cpp"), status=STATUS, timeout=30)
    assert sizes(profile.stacks) == FIRST and profile.stacks.through("plugin_work")


@pytest.mark.parametrize("events", [THREADLESS, f"{EVERY_EVENT},timeout=1h"],
                         ids=["alone", "helped"])
def test_a_process_whose_main_thread_left_ends_with_its_last_thread(host, endings, events):
    profile = host.profile(events, endings, "main_leaves_first", timeout=30)
    assert profile.stacks.ending("outlive_main", "first").total == 1009


@pytest.mark.parametrize("agent_is", ["preloaded", pytest.param("opened", marks=pytest.mark.not_on(
    "musl", reason="musl runs an opened library's destructor first, and nothing after the last"))])
def test_what_destructors_and_exit_handlers_free_is_no_leak(host, agent_is):
    program = host.program("safety/endings.c", "-Wl,--no-as-needed",
                           host.library("safety/early_handlers.c"))
    env = {"HOOKPROF_COMMAND": "nativemem=0,view=live,file=out.collapsed"}
    if agent_is == "preloaded":
        host.run(program, "with_destructors", env={**env, "LD_PRELOAD": host.agent}, status=STATUS)
    else:
        host.run(program, "with_destructors", host.agent, env=env, status=STATUS)
    live = host.stacks("out.collapsed")
    assert sizes(live) == FIRST
    assert not live.ending("allocate_until_exit") and not live.ending("with_destructors")


@needs_exec
def test_a_killed_process_leaves_no_half_file_and_run_still_has_its_profile(host, endings):
    host.preloaded("nativemem=0,file=out.collapsed", endings, "by_fatal_signal",
                   status=-signal.SIGKILL)
    assert files_in(host) == []
    host.hookprof("run", "-o", "out.collapsed", "--", endings, "by_fatal_signal", status=None)
    assert sizes(host.stacks("out.collapsed")) == FIRST


@needs_exec
def test_a_program_with_raised_privileges_ignores_the_environment(host):
    others = [group for group in ([65534] if os.getuid() == 0 else os.getgroups())
              if group != os.getgid()]
    if not others or os.statvfs(host.directory).f_flag & os.ST_NOSUID:
        pytest.skip("needs a second group, and a file system that honours set-group-ID")
    program = shutil.copy(host.linked_program("safety/endings.c", "-Wl,--no-as-needed"),
                          host.directory)
    env = {"HOOKPROF_COMMAND": "nativemem"}
    assert "first" in host.run(program, "plainly", "exit", env=env, status=STATUS).stderr
    os.chown(program, -1, others[0])
    os.chmod(program, 0o2755)
    assert host.run(program, "plainly", "exit", env=env, status=STATUS).stderr == ""
