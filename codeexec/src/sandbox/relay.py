"""Carries a script's calls between a Unix socket in the sandbox and the host, until stdin ends.

The first line out is empty and says that the socket is ready. Every other line, either way, is an id, a space and JSON.
"""

# This is on the path of every script, so it imports only what is built in.
import _socket
import _thread
import sys

waiting: "dict[bytes, _socket.socket]" = {}
output_lock = _thread.allocate_lock()


def emit(line: bytes) -> None:
    with output_lock:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()


def accept(listener: _socket.socket) -> None:
    while True:
        descriptor, _ = listener._accept()  # type: ignore[attr-defined]
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, descriptor)
        _thread.start_new_thread(forward, (connection,))


def forward(connection: _socket.socket) -> None:
    # A descriptor's number is not used again until its call has been answered.
    call = b"%d" % connection.fileno()
    waiting[call] = connection
    request = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    emit(call + b" " + request.replace(b"\n", b" "))


def answer(connection: _socket.socket, response: bytes) -> None:
    try:
        connection.sendall(response)
    except OSError:
        pass  # The caller has ended, and needs no answer.
    finally:
        connection.close()


def main() -> None:
    listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    listener.bind(sys.argv[1])
    listener.listen(128)
    _thread.start_new_thread(accept, (listener,))
    emit(b"")
    for line in sys.stdin.buffer:
        call, _, response = line.partition(b" ")
        _thread.start_new_thread(answer, (waiting.pop(call), response))


main()
