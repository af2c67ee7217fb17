"""Runs a command on a terminal, answers the form that it shows, and prints all that appeared."""

import contextlib
import os
import pty
import sys

pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
replies = {b"[y/N] ": [b"y"], b"(string): ": [b"Ada"], b"(integer): ": [b"old", b"36"]}
shown = b""
with contextlib.suppress(OSError):
    while chunk := os.read(terminal, 4096):
        shown += chunk
        for prompt, left in replies.items():
            if shown.endswith(prompt):
                os.write(terminal, left.pop(0) + b"\n")
os.waitpid(pid, 0)
print(shown.decode())
