"""Debian's Redis and nginx under load on loopback, against their own figures."""
import contextlib
import http.client
import os
import re
import signal
import socket
import subprocess
import time

import pytest

from harness import needs_debian_binaries

pytestmark = needs_debian_binaries


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def server(host, command, *argv):
    """Under `hookprof run`, which leaves server.hprec once the server has ended."""
    with open(host.directory / "server.log", "w") as log, host.spawn(
            host.command, "run", "-e", command, "-o", "server.hprec", "--", *argv,
            stdout=log, stderr=log) as process:
        try:
            yield process
            assert process.wait(timeout=60) == 0
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def report(host, options):
    host.hookprof("report", "server.hprec", "-e", options, "-o", "report.collapsed")
    return host.stacks("report.collapsed")


def log_of(host):
    return (host.directory / "server.log").read_text()


@contextlib.contextmanager
def redis(host, command):
    """Redis frees none of its data when it shuts down."""
    port = free_port()
    with server(host, command, "redis-server", "--bind", "127.0.0.1", "--port", port,
                "--save", "") as process:
        wait_until(lambda: "Ready to accept connections" in log_of(host), process)
        yield port
        ask_redis(port, "shutdown", "nosave")


def ask_redis(port, *words):
    return subprocess.run(["redis-cli", "-h", "127.0.0.1", "-p", str(port), *words], check=True,
                          capture_output=True, text=True, timeout=60).stdout


def redis_figures(port):
    return {name: int(value)
            for name, value in re.findall(r"^(\w+):(\d+)$", ask_redis(port, "info"), re.M)}


def benchmark(port, *options):
    subprocess.run(["redis-benchmark", "-h", "127.0.0.1", "-p", str(port), "-q", *options],
                   check=True, capture_output=True, timeout=120)


@pytest.mark.parametrize("event, requests, tolerance", [
    ("natsock=0", 10000, 0.001), ("natsock", 150000, 0.1)])
def test_socket_bytes_agree_with_redis(host, event, requests, tolerance):
    with redis(host, event) as port:
        benchmark(port, "-t", "set,get", "-d", "1000", "-n", str(requests))
        figures = redis_figures(port)
    clients = report(host, "view=sock-bytes,peers").through(f"[tcp 127.0.0.1:* on :{port}]")
    # The last reply, with the figures in it, is not among them.
    assert clients.through("[receive]").total == pytest.approx(figures["total_net_input_bytes"],
                                                               rel=tolerance)
    assert clients.through("[send]").total == pytest.approx(figures["total_net_output_bytes"],
                                                            rel=tolerance)
    assert clients.through("main", "aeMain").total > 0.99 * clients.total


def test_the_live_heap_grows_as_redis_says_it_does(host):
    with redis(host, "nativemem") as port:
        before = redis_figures(port)["used_memory"]
        # Redis counts whole size classes, so the values fill theirs. At the widest mean it takes
        # this many bytes for the tolerance to be five standard errors.
        benchmark(port, "-t", "set", "-d", "4088", "-n", "320000", "-r", "100000000", "-P", "50")
        growth = redis_figures(port)["used_memory"] - before
    assert report(host, "view=live").through("aeMain").total == pytest.approx(growth, rel=0.1)


def nginx_configuration(port):
    temporary = (f"{kind}_temp_path temporary;"
                 for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return f"""
        daemon off;
        {"user root;" if os.geteuid() == 0 else ""}
        worker_processes 2;
        pid nginx.pid;
        events {{}}
        http {{
            log_format worker '$pid $bytes_sent';
            access_log access.log worker;
            sendfile on;
            {" ".join(temporary)}
            server {{ listen 127.0.0.1:{port} reuseport; root .; }}
        }}"""


def fetch(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    with contextlib.closing(connection):
        connection.request("GET", "/page")
        return len(connection.getresponse().read())


def test_each_nginx_worker_shows_up_with_the_bytes_it_logged(host):
    port = free_port()
    (host.directory / "page").write_bytes(b"x" * 50000)
    (host.directory / "nginx.conf").write_text(nginx_configuration(port))
    pid_file = host.directory / "nginx.pid"
    with server(host, "natsock=0,nativemem,mmap", "/usr/sbin/nginx", "-p", host.directory,
                "-c", "nginx.conf", "-e", "stderr") as process:
        wait_until(lambda: pid_file.exists() and pid_file.read_text(), process)
        assert [fetch(port) for _ in range(60)] == [50000] * 60
        os.kill(int(pid_file.read_text()), signal.SIGQUIT)
    logged = {}
    for line in (host.directory / "access.log").read_text().splitlines():
        pid, size = line.split()
        logged[pid] = logged.get(pid, 0) + int(size)
    sent = report(host, "view=sock-bytes,peers").through(f"[tcp 127.0.0.1:* on :{port}]", "[send]")
    profiled = {}
    for stack, size in sent.items():
        pid = re.fullmatch(r"\[nginx pid=(\d+)\]", stack[0])[1]
        profiled[pid] = profiled.get(pid, 0) + size
    assert len(logged) == 2
    assert profiled == logged
