"""Takes a page's steps as a new user would: in one shell, with an empty home folder."""

import difflib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

from pages import Command, File, steps_of

# This only guards against a hang.
DEADLINE_SECONDS = 600
# The pages show the home folder of this user.
HOME_ON_PAGES = "/home/ada"
# What differs from run to run, and what stands for it on both sides of a comparison.
VARYING = [
    (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME"),
    (r" {2,}\d+(\.\d)? m?s  ", "  DURATION  "),
    (r"(?<=[-_/])[0-9a-f]{12}\b", "ID"),
]


class Reader:
    def __init__(self, folder: Path, program: Path) -> None:
        self.home = folder / "home"
        self._notes = folder / "notes"
        self._programs = folder / "bin"
        for new_folder in (self.home, self._notes, self._programs):
            new_folder.mkdir()
        # These are the reader's home folders, here and on any other machine.
        self.homes = [self.home]
        self.variables = {"HOME": str(self.home), "LANG": "C.UTF-8", "PATH": f"{self._programs}:{os.environ['PATH']}"}
        self.install("toolyard", f'exec {shlex.quote(str(program))} "$@"')

    def install(self, name: str, script: str) -> None:
        """Put a program on the reader's `PATH`, in place of a page's instructions to install it."""
        path = self._programs / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def follow(self, page: str) -> None:
        """Take the page's steps, and fail unless each command succeeds and prints what the page shows."""
        steps = steps_of(page)
        assert any(isinstance(step, Command) for step in steps), "the page has no command"
        self._run("".join(self._script_of(number, step) for number, step in enumerate(steps)))
        faults = [self._fault_of(number, step) for number, step in enumerate(steps) if isinstance(step, Command)]
        assert not any(faults), "\n\n".join(filter(None, faults))

    def _script_of(self, number: int, step: Command | File) -> str:
        if isinstance(step, File):
            path = re.sub("^~", lambda _: str(self.home), step.name)
            return f"printf %s {shlex.quote(step.content)} >{shlex.quote(path)} || exit\n"
        note = shlex.quote(str(self._notes / str(number)))
        # A later command may do harm in the wrong folder, so the first failure ends the page.
        return f"{{ {step.source}\n}} >{note}.output 2>&1 && touch {note}.succeeded || exit\n"

    def _run(self, script: str) -> None:
        for old_note in self._notes.iterdir():
            old_note.unlink()
        # In a session of its own the shell has no terminal, on which toolyard would ask for approvals.
        options = {"cwd": self.home, "env": self.variables, "stdin": subprocess.DEVNULL, "start_new_session": True}
        with subprocess.Popen(["bash", "-o", "pipefail", "-c", script], **options) as shell:
            try:
                shell.wait(DEADLINE_SECONDS)
            finally:
                if shell.poll() is None:
                    os.killpg(shell.pid, signal.SIGKILL)

    def _fault_of(self, number: int, command: Command) -> str | None:
        output_note = self._notes / f"{number}.output"
        if not output_note.exists():
            return f"$ {command.source}\nwas not reached"
        printed = output_note.read_text()
        for home in self.homes:
            printed = printed.replace(str(home), HOME_ON_PAGES)
        if not output_note.with_suffix(".succeeded").exists():
            return f"$ {command.source}\nfailed, and printed:\n{printed}"
        shown_lines, printed_lines = comparable_lines(command.output), comparable_lines(printed)
        if shown_lines == printed_lines:
            return None
        difference = difflib.unified_diff(shown_lines, printed_lines, "shown", "printed", lineterm="")
        return "\n".join([f"$ {command.source}", *difference])


def comparable_lines(output: str) -> list[str]:
    for pattern, placeholder in VARYING:
        output = re.sub(pattern, placeholder, output)
    # Editors remove the spaces at the ends of a page's lines.
    return [line.rstrip() for line in output.splitlines()]
