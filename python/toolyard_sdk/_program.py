"""Finds the `toolyard` program, and turns a client's options into its command line and variables."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ._errors import StartError
from ._options import ServerOptions, StrPath

DISTRIBUTION = "toolyard-sdk"


def find_program() -> str:
    """Return the path of the `toolyard` program.

    That is `TOOLYARD_PROGRAM` if it is set, or else the one that was installed with this package, whether or not its
    environment is activated. `PATH` comes last, since another project has a program of the same name.
    """
    path = os.environ.get("TOOLYARD_PROGRAM") or _installed_program() or shutil.which("toolyard")
    if path is None:
        raise StartError(f"The toolyard program is missing. Install {DISTRIBUTION} again, or set TOOLYARD_PROGRAM.")
    return path


def _installed_program() -> str | None:
    try:
        files = importlib.metadata.files(DISTRIBUTION) or []
    except importlib.metadata.PackageNotFoundError:
        return None
    recorded = [Path(file.locate()) for file in files if file.name == "toolyard"]
    # After `pip install --target` the record's path is wrong, and the program lies beside the package.
    beside_package = Path(__file__).parent.parent / "bin" / "toolyard"
    for path in [*recorded, beside_package]:
        if path.is_file():
            return os.path.normpath(path)
    return None


@dataclass(frozen=True, slots=True)
class Program:
    """How to start a server. It is fixed when a client is made, so a forked child starts the same one."""

    path: str
    flags: list[str]
    variables: dict[str, str]
    directory: str

    def command(self) -> list[str]:
        return [self.path, *self.flags, "mcp", "serve", "--workspaces", "--exit-with-parent"]

    @classmethod
    def plan(cls, backend: str | None, options: ServerOptions) -> Program:
        variables = {**os.environ, **(options.get("env") or {})}
        if not options.get("persistent"):
            variables = _throwaway_settings(variables) | variables
        path = os.fspath(options.get("program") or find_program())
        # A relative path would otherwise start at the server's directory.
        if os.sep in path:
            path = _absolute(path)
        return cls(path, _flags(backend, options), variables, _absolute(options.get("cwd") or os.curdir))


def _flags(backend: str | None, options: ServerOptions) -> list[str]:
    flags = []
    if backend is not None:
        flags.append(f"--backend={backend}")
    if (project := options.get("project")) is not None:
        flags.append(f"--project={_absolute(project)}")
    if (toolsets := options.get("toolsets")) is not None:
        flags.append(f"--toolsets={toolsets if isinstance(toolsets, str) else ','.join(toolsets)}")
    if (approvals := options.get("approvals")) is not None:
        flags.append(f"--approvals={approvals}")
    if (config := options.get("config")) is not None:
        flags.append(f"--config={_absolute(config)}")
    further_flags = options.get("args") or []
    if isinstance(further_flags, str):
        raise TypeError("`args` is a list of flags, such as ['--allow-host', 'example.com'].")
    return [*flags, *further_flags]


def _absolute(path: StrPath) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _throwaway_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make sandboxes end with the server.

    The sandboxes get a folder of their own. In the usual one they would replace those that the user has kept.
    """
    home = variables.get("TOOLYARD_HOME") or "~/.toolyard"
    return {
        "TERMINAL_CONTAINER_PERSISTENT": "false",
        "TERMINAL_SANDBOX_DIR": os.path.join(_absolute(home), "throwaway-sandboxes"),
    }
