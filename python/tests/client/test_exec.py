"""Exact commands."""

import hashlib
import os
import signal

import pytest

from toolyard_sdk import ExecResult, PathNotFoundError


def test_streams_arrive_apart_and_unaltered(yard):
    every_byte = bytes(range(256)) + b"\r\n\n"
    result = yard.exec("cat; printf 'warning\\n\\n' >&2; exit 124", stdin=every_byte, timeout=60)
    assert result == ExecResult("exited", 124, every_byte, b"warning\n\n")
    assert not result.timed_out


def test_no_shell_reads_the_arguments(yard, folder):
    (folder / "sub").mkdir()
    words = ["-n", "$HOME", "two words", "'\n\"", ""]
    assert yard.exec(["printf", "%s|", *words]).stdout == "".join(f"{word}|" for word in words).encode()
    assert yard.exec('echo "$PWD $A"', cwd="sub", env={"A": "b"}).stdout == f"{folder}/sub b\n".encode()


def test_each_ending_has_its_outcome(yard, folder):
    (folder / "data.txt").touch()
    killed = yard.exec(["sh", "-c", "kill -TERM $$"])
    assert (killed.outcome, killed.signal, killed.exit_code) == ("signaled", signal.SIGTERM, 143)
    assert yard.exec(["no-such-program"]).outcome == "not_found"
    assert yard.exec(["./data.txt"]).outcome == "not_executable"
    late = yard.exec(["sleep", "3000"], timeout=0.2)
    assert (late.timed_out, late.exit_code) == (True, None)
    cut = yard.exec("printf 0123456789", max_output_bytes=4)
    assert (cut.stdout, cut.truncated) == (b"0123", True)
    with pytest.raises(PathNotFoundError, match="nowhere"):
        yard.exec("true", cwd="nowhere")


def test_an_input_larger_than_a_request_arrives_whole(yard):
    data = os.urandom(17 << 20)
    assert yard.exec(["md5sum"], stdin=data).stdout.split()[0].decode() == hashlib.md5(data).hexdigest()
