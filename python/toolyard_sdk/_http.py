"""A server that is reached over HTTP: MCP's stateless requests, and the route `/files`."""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import posixpath
import re
import shutil
import ssl
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection, IncompleteRead
from typing import IO
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from ._errors import AuthenticationError, ConnectionLostError, ProtocolError
from ._http_pool import ConnectionPool
from ._transport import PROTOCOL_VERSION, Deliver, Json, Reply, Withdraw, encode, without_none

CONNECT_SECONDS = 30
BLOCK_BYTES = 256 << 10
QUOTED_CHARACTERS = 300


class HttpTransport:
    """Writes the requests for one server and token, and reads their answers."""

    def __init__(self, url: str, token: str) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError(f"{url!r} is not an address such as http://127.0.0.1:8765/mcp")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("A token consists of printable ASCII characters.")
        self._url = url
        self._authorization = {"Authorization": f"Bearer {token}"}
        # Behind a proxy the routes may share a prefix.
        prefix = address.path.rstrip("/").removesuffix("/mcp") or "/"
        self._mcp_route = posixpath.join(prefix, "mcp")
        self._files_route = posixpath.join(prefix, "files")
        self._pool = ConnectionPool(url, _connector(address))

    def send(self, method: str, params: Json, deliver: Deliver) -> Withdraw:
        body = encode({"id": 1, "method": method, "params": params})
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL_VERSION,
            "Mcp-Method": method,
        }
        if "name" in params:
            headers["Mcp-Name"] = _header_value(params["name"])

        def converse(connection: HTTPConnection) -> Reply:
            response = self._request(connection, "POST", self._mcp_route, body, headers)
            return self._read_json(response, expected_key="jsonrpc")

        return self._pool.submit(converse, deliver)

    def put_file(self, arguments: Json, content: bytes | IO[bytes], deliver: Deliver) -> Withdraw:
        """Stream an upload. The reply is the result of `workspace_upload`."""
        target = self._files_target(arguments)

        def converse(connection: HTTPConnection) -> Reply:
            response = self._request(connection, "PUT", target, content, {})
            return self._read_json(response, expected_key="path" if response.status == HTTPStatus.OK else "kind")

        return self._pool.submit(converse, deliver)

    def get_file(self, arguments: Json, sink: IO[bytes], deliver: Deliver) -> Withdraw:
        """Stream a download into `sink`. The reply has the file's `mode`, or is the error of `workspace_download`."""
        target = self._files_target(arguments)

        def converse(connection: HTTPConnection) -> Reply:
            response = self._request(connection, "GET", target, None, {})
            if response.status != HTTPStatus.OK:
                return self._read_json(response, expected_key="kind")
            shutil.copyfileobj(response, sink, BLOCK_BYTES)
            if response.length:
                raise IncompleteRead(b"", response.length)
            return {"mode": response.getheader("Toolyard-Mode")}

        return self._pool.submit(converse, deliver)

    def hang_up(self) -> None:
        self._pool.close()

    def wait_until_ended(self) -> None:
        """The server is not this process's, so there is nothing to wait for."""

    def disown(self) -> None:
        self._pool.disown()

    def _files_target(self, arguments: Json) -> str:
        return f"{self._files_route}?{urlencode(without_none(arguments), quote_via=quote)}"

    def _request(
        self,
        connection: HTTPConnection,
        verb: str,
        target: str,
        body: bytes | IO[bytes] | None,
        headers: dict[str, str],
    ) -> HTTPResponse:
        # A server that refuses a request may close before it has read all of it. Its answer then says why.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            connection.request(verb, target, body, self._authorization | headers)
        return connection.getresponse()

    def _read_json(self, response: HTTPResponse, expected_key: str) -> Reply:
        """Return the body if it is toolyard's JSON, and otherwise the fault that the status stands for."""
        body = response.read()
        if response.getheader("Content-Type", "").startswith("text/event-stream"):
            # In a stream of events the reply comes last.
            events = re.findall(rb"^data: *(\{.*)$", body, re.MULTILINE)
            body = events[-1] if events else body
        with contextlib.suppress(ValueError):
            reply = json.loads(body)
            if isinstance(reply, dict) and expected_key in reply:
                return reply
        complaint = body.decode(errors="replace").strip()[:QUOTED_CHARACTERS]
        message = f"{self._url} answered {response.status} {response.reason}: {complaint}"
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return AuthenticationError(message)
        if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return ConnectionLostError(message)
        return ProtocolError(message)


def _connector(address: SplitResult) -> Callable[[], HTTPConnection]:
    """Return a function that makes connections to an address."""
    host_and_port = address.netloc.rpartition("@")[2]
    if address.scheme == "http":
        return functools.partial(HTTPConnection, host_and_port, timeout=CONNECT_SECONDS, blocksize=BLOCK_BYTES)
    tls = ssl.create_default_context()
    return functools.partial(
        HTTPSConnection, host_and_port, timeout=CONNECT_SECONDS, blocksize=BLOCK_BYTES, context=tls
    )


def _header_value(name: str) -> str:
    """Write a tool's name as MCP wants it in a header. A model may make up a name that is not plain ASCII."""
    if re.fullmatch(r"[\w.-]+", name, re.ASCII):
        return name
    return f"=?base64?{base64.b64encode(name.encode()).decode()}?="
