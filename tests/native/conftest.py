"""Fixtures and options of the native suite: real programs under the real agent."""
import signal

import pytest

from harness import PORTS, Host


def pytest_addoption(parser):
    parser.addoption("--port", default="glibc", choices=sorted(PORTS))
    parser.addoption("--build", default="build", help="where make put the port's agent and command")


def pytest_configure(config):
    # Programs would inherit what nohup or a shell's & has set to be ignored; a handler they do not.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    config.addinivalue_line("markers", "not_on(*ports, reason): cannot run on these ports")
    config.addinivalue_line("markers", "only_on(*ports, reason): can run on these ports alone")


def pytest_collection_modifyitems(config, items):
    port = config.getoption("--port")
    for item in items:
        barred = [mark for mark in item.iter_markers("not_on") if port in mark.args]
        barred += [mark for mark in item.iter_markers("only_on") if port not in mark.args]
        if barred:
            item.add_marker(pytest.mark.skip(reason=f"{port}: {barred[0].kwargs['reason']}"))


@pytest.fixture
def host(request, tmp_path):
    return Host(PORTS[request.config.getoption("--port")], request.config.getoption("--build"),
                tmp_path)
