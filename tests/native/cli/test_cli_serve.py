"""hookprof serve, with `go tool pprof` and with bare sockets as its clients. All on loopback."""
import gzip
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from cli_support import (NOBODY, as_user, finish, needs_ptrace, needs_root, read_until, stage)

pytestmark = needs_ptrace

needs_go = pytest.mark.only_on("glibc", reason="the client sees the same bytes on every port")


class Server:
    def __init__(self, stage, pid, *arguments, events="nativemem=0"):
        self.directory = stage.host.directory
        self.process = stage.hookprof("serve", pid, "--listen", "0", "-e", events, *arguments)
        line = read_until(self.process.stderr, "serving process")
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", line)[1])

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.sendall(data)
        return connection

    def ask(self, path, host="localhost"):
        return self.connect(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())

    def get(self, path, **options):
        return response(self.ask(path, **options))

    def open_window(self, path):
        """Connections are accepted in order, so the window is open once a later one is answered."""
        connection = self.ask(path)
        assert self.get("/")[0] == 200
        return connection

    def url(self, path):
        return f"http://127.0.0.1:{self.port}/debug/pprof/{path}"

    def pprof(self, source, *options, status=0):
        result = subprocess.run(
            ["go", "tool", "pprof", "-top", "-nodefraction=0", *options, source], text=True,
            capture_output=True, timeout=120,
            env={**os.environ, "PPROF_TMPDIR": str(self.directory), "NO_PROXY": "127.0.0.1"})
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr


def response(connection):
    with connection, connection.makefile("rb") as stream:
        head, body = stream.read().split(b"\r\n\r\n", 1)
    assert int(re.search(rb"Content-Length: (\d+)", head)[1]) == len(body)
    return int(head.split()[1]), body


def cumulative(top, function):
    match = re.search(rf"(\d+)\D*? +\S+% +{function}$", top, re.MULTILINE)
    return int(match[1]) if match else 0


@needs_go
def test_go_pprof_reads_the_heap_and_the_allocations(stage):
    puppet = stage.puppet()
    server = Server(stage, puppet.pid)
    puppet.tell("leak=100", "leak=20", "churn=3000")
    heap = server.pprof(server.url("heap"), "-unit=B")
    assert "Type: inuse_space" in heap
    assert (cumulative(heap, "leak"), cumulative(heap, "churn")) == (120, 0)
    allocs = server.pprof(server.url("allocs"), "-unit=B")
    assert "Type: alloc_space" in allocs
    assert (cumulative(allocs, "leak"), cumulative(allocs, "churn")) == (120, 3000)
    assert cumulative(server.pprof(server.url("allocs"), "-inuse_objects"), "leak") == 2
    assert "start the profile with -e cpu" in server.pprof(server.url("profile"), status=1)


@needs_go
def test_a_cpu_profile_covers_just_its_seconds(stage):
    puppet = stage.puppet()
    server = Server(stage, puppet.pid, events="nativemem,cpu")
    puppet.tell("warm_up=300", "spin=50")
    window = server.open_window("/debug/pprof/profile?seconds=3600")
    puppet.tell("spin=300")
    assert re.search(r"Type: cpu\n.*\nDuration: 1(\.\d+)?s",
                     server.pprof(server.url("profile?seconds=1")))
    server.process.send_signal(signal.SIGINT)
    (server.directory / "cpu.pb.gz").write_bytes(response(window)[1])
    top = server.pprof(str(server.directory / "cpu.pb.gz"), "-unit=ms")
    assert 250 <= cumulative(top, "spin") <= 350 and "warm_up" not in top


def test_a_window_has_only_what_was_allocated_in_it(stage):
    puppet = stage.puppet()
    server = Server(stage, puppet.pid)
    puppet.tell("churn=1111")
    window = server.open_window("/debug/pprof/allocs?seconds=3600&debug=1")
    puppet.tell("churn=2222")
    server.process.send_signal(signal.SIGINT)
    status, text = response(window)
    assert status == 200 and b"2222 bytes in 1 allocations" in text and b"1111 bytes" not in text
    finish(server.process)
    assert "hookprof-recording" not in open(f"/proc/{puppet.pid}/maps").read()


def test_the_heap_of_a_child_counts_only_while_it_lives(stage):
    puppet = stage.puppet()
    server = Server(stage, puppet.pid)
    puppet.tell("child=1111", "companion=2222")
    text = server.get("/debug/pprof/heap?debug=1")[1]
    assert b"2222 bytes" in text and b"1111 bytes" not in text


def test_it_joins_a_run_and_ends_with_it(stage):
    puppet = stage.puppet_under_run("-e", "nativemem=0")
    puppet.tell("leak=100")
    server = Server(stage, puppet.pid)
    assert b"leak" in gzip.decompress(server.get("/debug/pprof/heap?gc=1")[1])
    assert b"\nsamples_dropped 0\n" in server.get("/metrics")[1]
    index = server.get("/debug/pprof/")[1]
    assert b"/debug/pprof/heap" in index and b"/debug/pprof/profile" not in index
    finish(puppet.process)
    finish(server.process)


def test_bad_requests_are_refused_and_it_goes_on(stage):
    server = Server(stage, stage.puppet().pid)
    for request, status in [
        (b"GET /nowhere HTTP/1.1\r\n\r\n", 404),
        (b"GET /debug/pprof/heap?seconds=0 HTTP/1.1\r\n\r\n", 400),
        (b"GET /debug/pprof/heap?seconds=3601 HTTP/1.1\r\n\r\n", 400),
        (b"POST /debug/pprof/heap HTTP/1.1\r\n", 405),
        (b"GET / HTTP/1.1\r\nContent-Length: 1000000000\r\n", 413),
        (b"GET /" + b"a" * 100000, 431),
        (b"\x16\x03\x01", 400),
        (b"GET /debug/pprof/heap HTTP/1.1\r\nHost: name.invalid\r\n\r\n", 403),
    ]:
        assert response(server.connect(request))[0] == status, request[:50]
    assert server.get("/debug/pprof/heap")[0] == 200


def test_slow_clients_are_refused_and_hold_up_no_one(stage):
    server = Server(stage, stage.puppet().pid)
    slow = [server.connect(b"GET /debug/pprof/heap HT") for _ in range(100)]
    assert server.get("/debug/pprof/heap")[0] == 200
    assert response(slow[-1])[0] == 408
    for connection in slow:
        connection.close()


def test_windows_are_limited_and_freed_when_their_clients_leave(stage):
    server = Server(stage, stage.puppet().pid)
    windows = [server.ask("/debug/pprof/allocs?seconds=3600") for _ in range(16)]
    assert server.get("/debug/pprof/heap")[0] == 503
    for connection in windows:
        connection.close()
    assert server.get("/debug/pprof/heap")[0] == 200


def test_a_taken_port_is_refused_before_the_process_is_touched(host, stage):
    puppet = stage.puppet()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = host.hookprof("serve", puppet.pid, "-l", taken.getsockname()[1], status=1)
    assert "cannot listen on 127.0.0.1:" in result.stderr
    assert "no profile" in host.hookprof("status", puppet.pid, status=1).stderr


@needs_root
@pytest.mark.parametrize("user, options, status", [
    (NOBODY, (), 200), (NOBODY - 1, (), 403), (NOBODY - 1, ("--anyone",), 200)])
def test_other_users_of_the_machine_are_refused_by_default(stage, user, options, status):
    stage.open_to_all_users()
    server = Server(stage, stage.puppet(**as_user(NOBODY)).pid, *options)
    client = (f"import http.client; c = http.client.HTTPConnection('127.0.0.1', {server.port});"
              "c.request('GET', '/debug/pprof/heap'); print(c.getresponse().status)")
    assert int(subprocess.check_output([sys.executable, "-c", client], cwd="/",
                                       **as_user(user))) == status
