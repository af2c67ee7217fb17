"""Servers that do not start, die or refuse."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import TOKEN, serve_http, servers_of

from toolyard_sdk import (
    AsyncToolyard,
    AuthenticationError,
    ConnectionLostError,
    ProtocolError,
    StartError,
    Toolyard,
)


def test_a_wrong_setting_is_quoted():
    with pytest.raises(StartError, match="(?s)code 2.*dokker"):
        Toolyard(backend="dokker")


async def test_the_async_client_reports_it_on_entry():
    with pytest.raises(StartError, match="dokker"):
        async with AsyncToolyard(backend="dokker"):
            pass


def test_wrong_options_are_named(folder):
    with pytest.raises(StartError, match="no-such-program"):
        Toolyard(program=folder / "no-such-program")
    with pytest.raises(TypeError, match="'toolset'"):
        Toolyard(toolset=["terminal"])
    with pytest.raises(ValueError, match="http://"):
        Toolyard.connect("127.0.0.1:8765", TOKEN)


def test_a_server_that_dies_fails_the_call_under_way_and_later_ones(sleeper):
    with Toolyard("local", env={"TOOLYARD_LOG": "trace"}) as yard, ThreadPoolExecutor() as threads:
        under_way = threads.submit(yard.exec, sleeper.command)
        sleeper.wait_until_started()
        [server] = servers_of(os.getpid())
        os.kill(server, signal.SIGKILL)
        with pytest.raises(ConnectionLostError, match="signal 9.*may have run.\n."):
            under_way.result()
        with pytest.raises(ConnectionLostError):
            yard.call("terminal", {"command": "true"})
    sleeper.wait_until_ended()


def test_a_remote_server_that_dies_is_told_from_one_that_was_not_reached(tmp_path, sleeper):
    with serve_http(tmp_path) as (server, url), Toolyard.connect(url, TOKEN) as yard, ThreadPoolExecutor() as threads:
        under_way = threads.submit(yard.exec, sleeper.command)
        sleeper.wait_until_started()
        server.kill()
        with pytest.raises(ConnectionLostError, match="may have run"):
            under_way.result()
        server.wait()
        with pytest.raises(ConnectionLostError, match="was not made"):
            yard.exec("true")
    sleeper.wait_until_ended()


def test_a_wrong_token_or_route_is_refused(url):
    with pytest.raises(AuthenticationError):
        Toolyard.connect(url, "wrong")
    with pytest.raises(ProtocolError, match="404"):
        Toolyard.connect(url.replace("/mcp", "/other"), TOKEN)
    with Toolyard.connect(url.removesuffix("/mcp"), TOKEN) as yard:
        assert yard.exec("true").exit_code == 0


def test_a_request_that_is_too_large_is_refused_and_the_client_goes_on(yard):
    with pytest.raises(ProtocolError, match="MiB|413"):
        yard.call("write_file", {"path": "large.txt", "content": "x" * (65 << 20)})
    assert yard.exec("true").exit_code == 0
