"""The agent's tools as functions. Each returns a dict, which has an `error` if the call failed."""

# Every script pays for these imports, so `_socket` stands in for `socket`, and `_json` for `json`.
# Each of those would take as long as starting Python does. Python 3.6 must be able to run this.
import _socket
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["json_parse", "retry", "shell_quote"]

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_MAX_REQUEST_BYTES = 32 << 20


def json_parse(text: "str | bytes") -> "Any":
    """Like json.loads, but accepts a byte order mark and raw control characters in strings."""
    import json

    return json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text, strict=False)


def shell_quote(s: object) -> str:
    """Quote a value as one shell word."""
    import shlex

    return shlex.quote(os.fsdecode(s) if isinstance(s, (bytes, os.PathLike)) else str(s))


def retry(fn: "Callable[[], Any]", max_attempts: int = 3, delay: float = 2) -> "Any":
    """Call fn until it stops raising. The pause starts at `delay` seconds and doubles."""
    for attempt in range(max_attempts - 1):
        try:
            return fn()
        except Exception:
            time.sleep(delay * 2**attempt)
    return fn()


def _call(tool: str, arguments: "dict[str, Any]") -> "Any":
    given = {name: value for name, value in arguments.items() if value is not None}
    request = "".join(_encode({"tool": tool, "arguments": given}, 0)).encode()
    if len(request) > _MAX_REQUEST_BYTES:
        return {"error": "The arguments are over 32 MiB. Use Python's own file functions for this much data."}
    exchange = _over_files if os.path.isdir(_FOLDER + "/calls") else _over_socket
    response = exchange(request)
    if not response:
        raise ConnectionError("the link to the tools was lost; the call to " + tool + " may have run")
    return _scan(response.decode(), 0)[0]


def _plain(value: "Any") -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "__iter__") and not isinstance(value, (bytes, bytearray)):
        return list(value)
    raise TypeError("a tool cannot take a value of type " + type(value).__name__)


class _Dialect:
    """What the scanner asks of a JSON decoder."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


def _codec() -> "tuple[Any, Any]":
    """An encoder and a scanner. Each takes its input and a 0."""
    try:
        native = __import__("_json")
        encode = native.make_encoder(None, _plain, native.encode_basestring_ascii, None, ":", ",", False, False, True)
        return encode, native.make_scanner(_Dialect)
    except (ImportError, AttributeError, TypeError):
        import json

        return json.JSONEncoder(default=_plain).iterencode, json.JSONDecoder().raw_decode


_encode, _scan = _codec()


def _over_socket(request: bytes) -> bytes:
    """A connection for each call keeps the answers of threads and child processes apart."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(None)
        connection.connect(_FOLDER + "/socket")
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))
    finally:
        connection.close()


def _over_files(request: bytes) -> bytes:
    """Both sides write under another name first, so neither reads half a file."""
    stem = _FOLDER + "/calls/" + os.urandom(8).hex()
    with open(stem + ".draft", "wb") as draft:
        draft.write(request)
    os.rename(stem + ".draft", stem + ".request")
    while not os.path.exists(stem + ".response"):
        os.stat(_FOLDER)  # Raises once the run is over, so that no stray process waits for ever.
        time.sleep(0.005)
    with open(stem + ".response", "rb") as response:
        os.remove(response.name)
        return response.read()
