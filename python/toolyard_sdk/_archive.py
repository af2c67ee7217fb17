"""Folders as tar archives, for a server that cannot see this machine's files.

An archive comes from a sandbox and is not trusted. The filters of `tarfile` are missing from the first releases of
Python 3.10, and change modes or refuse links that a transfer has to keep. So entries are unpacked here.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tarfile
import uuid
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from ._errors import PathIsDirectoryError, PathNotDirectoryError, WorkspaceError

# The set-user-id, set-group-id and sticky bits are dropped.
PERMISSION_BITS = 0o777


def pack(folder: Path, archive: IO[bytes]) -> None:
    """Write a folder's content to an archive, and rewind that."""
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, arcname=".", filter=_without_owner)
    archive.seek(0)


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leave out devices and pipes, and the owners, who mean nothing in the sandbox."""
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return None if entry.isdev() else entry


def unpack(archive: IO[bytes], folder: Path) -> None:
    """Merge an archive into a folder. Nothing is written outside the folder or through a link.

    If a file and a folder have the same name, nothing is written. A folder that exists keeps its mode.
    """
    archive.seek(0)
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            new_folders = _plan_merge(tar, folder)
            folder.mkdir(parents=True, exist_ok=True)
            for entry in tar:
                path = _inside(folder, entry.name)
                if path == folder:
                    continue
                path.parent.mkdir(parents=True, exist_ok=True)
                if entry.isdir():
                    _make_folder(path)
                else:
                    _unpack_file(tar, entry, path, folder)
    except tarfile.TarError as cause:
        raise _bad_archive(str(cause)) from cause
    # A folder gets its mode last, and after those inside it, since the mode may forbid writing.
    for path in sorted(new_folders, reverse=True):
        path.chmod(new_folders[path] & PERMISSION_BITS)


def _plan_merge(tar: tarfile.TarFile, folder: Path) -> dict[Path, int]:
    """Check each entry against what is there, and return the modes of the folders that are new."""
    check_kind(folder, is_folder=True)
    new_folders = {}
    for entry in tar:
        path = _inside(folder, entry.name)
        check_kind(path, is_folder=entry.isdir())
        if entry.isdir() and not path.exists():
            new_folders[path] = entry.mode
    return new_folders


def check_kind(path: Path, *, is_folder: bool) -> None:
    """Refuse to put a file in the place of a folder, or the reverse. A link counts as a file."""
    if not os.path.lexists(path) or stat.S_ISDIR(path.lstat().st_mode) == is_folder:
        return
    if is_folder:
        raise PathNotDirectoryError(f"{path}: Not a directory")
    raise PathIsDirectoryError(f"{path}: Is a directory")


def _make_folder(path: Path) -> None:
    if path.is_symlink():
        raise _bad_archive(f"{path} is a link here, and a folder there")
    path.mkdir(exist_ok=True)


def _unpack_file(tar: tarfile.TarFile, entry: tarfile.TarInfo, path: Path, folder: Path) -> None:
    """Unpack a file or a link. Devices and pipes are left out."""
    if entry.issym():
        with replacing(path) as temporary:
            temporary.symlink_to(entry.linkname)
    elif entry.islnk():
        original = _inside(folder, entry.linkname)
        if not stat.S_ISREG(original.lstat().st_mode):
            raise _bad_archive(f"{entry.name} is a hard link to something that is not a file")
        with replacing(path) as temporary:
            os.link(original, temporary)
    elif entry.isfile() and (content := tar.extractfile(entry)):
        with replacing(path) as temporary:
            with temporary.open("xb") as file:
                os.fchmod(file.fileno(), entry.mode & PERMISSION_BITS)
                shutil.copyfileobj(content, file)
            with contextlib.suppress(OverflowError, ValueError):  # An archive can name a time that no file can have.
                os.utime(temporary, (entry.mtime, entry.mtime))


def _inside(folder: Path, name: str) -> Path:
    """Return where an entry goes, or refuse it if the way there leaves the folder or passes through a link."""
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts:
        raise _bad_archive(f"{name} lies outside the folder")
    if any((folder / parent).is_symlink() for parent in relative.parents if parent.parts):
        raise _bad_archive(f"{name} lies behind a link")
    return folder / relative


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name beside `path`, and rename that to `path` if the block succeeds."""
    temporary = path.with_name(f".toolyard-{uuid.uuid4().hex}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _bad_archive(cause: str) -> WorkspaceError:
    error = WorkspaceError(f"The sandbox's archive was refused: {cause}.")
    error.kind = "bad_archive"
    return error
