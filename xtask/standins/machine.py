"""A sandbox: a folder as its disk, and user, mount and PID namespaces around its processes."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import cast

# Process 1 waits on a pipe from the stand-in, so that no sandbox outlives it. The host's programs are read-only.
BOOT = r"""
set -e
cd "$1"
mkdir -p dev etc home opt proc root run tmp usr var/tmp workspace
chmod 1777 tmp var/tmp
for name in bin sbin lib lib64; do [ -L $name ] || ln -s usr/$name $name; done
[ -e etc/passwd ] || cp -RP /etc/{passwd,group,alternatives,ld.so.cache,profile,os-release} etc 2>/dev/null || :
mount --bind -o ro /usr usr
mount -t proc proc proc
mount -t tmpfs tmpfs dev
for name in null zero full random urandom tty; do : >dev/$name; mount --bind /dev/$name dev/$name; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s /proc/self/fd fd/0 fd/1 fd/2 pts/ptmx dev 2>/dev/null
mv dev/0 dev/stdin; mv dev/1 dev/stdout; mv dev/2 dev/stderr
exec chroot . bash -c 'echo ready; read -r'
"""
VARIABLES = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
STDOUT, STDERR = 1, 2


class Process(asyncio.SubprocessProtocol):
    """A command in a sandbox, with everything that it has written."""

    def __init__(self) -> None:
        self.frames: list[tuple[int, bytes]] = []
        self.returncode: int | None = None
        self.exited = asyncio.Event()
        self.drained = False
        self._changed = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.frames.append((fd, data))
        self._changed.set()

    def process_exited(self) -> None:
        self.returncode = self._transport.get_returncode()
        self.exited.set()
        self._writable.set()
        self._stdin.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained = True
        self._changed.set()
        self._transport.close()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    @property
    def takes_input(self) -> bool:
        return not self._stdin.is_closing()

    async def write(self, data: bytes, *, eof: bool) -> None:
        self._stdin.write(data)
        if eof:
            self._stdin.close()
        else:
            await self._writable.wait()

    async def follow(self, start: int = 0) -> AsyncIterator[tuple[int, int, bytes]]:
        """Yields each frame's number, descriptor and bytes, until the pipes close."""
        while start < len(self.frames) or not self.drained:
            if start < len(self.frames):
                yield start, *self.frames[start]
                start += 1
            else:
                self._changed.clear()
                await self._changed.wait()

    def signal(self, number: int) -> None:
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._transport.get_pid(), number)


class Machine:
    """Its disk outlasts `stop`; its processes do not."""

    def __init__(self, disk: Path) -> None:
        self.disk = disk
        self.processes: dict[str, Process] = {}
        self._holder: asyncio.subprocess.Process | None = None

    @property
    def running(self) -> bool:
        return self._holder is not None

    async def start(self) -> None:
        self.disk.mkdir(exist_ok=True)
        unshare = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]
        pipe = asyncio.subprocess.PIPE
        holder = await asyncio.create_subprocess_exec(
            *unshare, "bash", "-c", BOOT, "boot", self.disk, stdin=pipe, stdout=pipe, env=VARIABLES, process_group=0
        )
        if holder.stdout is None or await holder.stdout.readline() != b"ready\n":
            raise RuntimeError("a sandbox did not boot; the stand-ins need Linux user namespaces")
        self._init = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()
        self._holder = holder

    async def run(self, name: str, argv: Sequence[str], cwd: str, variables: Mapping[str, str]) -> Process:
        if not self.running:
            raise RuntimeError("the sandbox is not running")
        enter = ["nsenter", "--target", self._init, "--user", "--mount", "--pid", "--root", "--preserve-credentials"]
        process = self.processes[name] = Process()
        await asyncio.get_running_loop().subprocess_exec(
            lambda: process, *enter, "env", "-C", cwd, *argv, env={**VARIABLES, **variables}, start_new_session=True
        )
        return process

    @property
    def busy(self) -> bool:
        return any(process.returncode is None for name, process in self.processes.items() if name != "entrypoint")

    async def stop(self) -> None:
        holder, self._holder = self._holder, None
        if holder is not None:
            await holder.communicate(b"\n")
            for process in self.processes.values():
                process.signal(signal.SIGKILL)
            self.processes = {}

    async def erase(self) -> None:
        await self.stop()
        await asyncio.to_thread(shutil.rmtree, self.disk, ignore_errors=True)


def on_terminal(argv: Sequence[str], columns: int, rows: int) -> list[str]:
    command = f"stty cols {columns} rows {rows}; exec {shlex.join(argv)}"
    return ["script", "--quiet", "--return", "--flush", "--command", command, "/dev/null"]


async def copy_disk(source: Path, target: Path) -> None:
    copy = await asyncio.create_subprocess_exec("cp", "-a", source, target)
    if await copy.wait() != 0:
        raise RuntimeError(f"could not copy {source}")
