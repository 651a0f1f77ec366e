"""Fixtures and options of the native suite: real programs under the real agent."""
import pytest

from harness import PORTS, Host


def pytest_addoption(parser):
    parser.addoption("--port", default="glibc", choices=sorted(PORTS))
    parser.addoption("--build", default="build", help="where make put the port's agent and command")


def pytest_configure(config):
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
