"""Bytes, files and folders, both ways."""

import io
import os
import stat
import tarfile

import pytest

from toolyard_sdk import TooLargeError, ToolyardError, WorkspaceError, _archive


def snapshot(root):
    """Describe everything in a folder, without following links."""
    found = {}
    for path in root.rglob("*"):
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[path.relative_to(root)] = (stat.filemode(path.lstat().st_mode), content)
    return found


@pytest.mark.parametrize("size", [0, 1000, 5 << 20])
def test_bytes_make_the_round_trip_and_a_replaced_file_keeps_its_mode(yard, folder, size):
    name = "new folder/-a&b=c#d+é%20\n.bin"
    data = os.urandom(size)
    yard.write_bytes(name, b"old", mode=0o751)
    yard.write_bytes(name, data)
    assert (folder / name).read_bytes() == data
    assert stat.S_IMODE((folder / name).stat().st_mode) == 0o751
    assert yard.read_bytes(name) == data
    if size:
        assert len(yard.read_bytes(name, max_bytes=size)) == size
        with pytest.raises(TooLargeError):
            yard.read_bytes(name, max_bytes=size - 1)


def test_faults_are_also_the_built_in_exceptions(yard, folder, tmp_path):
    (folder / "file").touch()
    for operation, expected in [
        (lambda: yard.read_bytes("missing"), FileNotFoundError),
        (lambda: yard.download("missing", tmp_path / "out" / "copy"), FileNotFoundError),
        (lambda: yard.read_bytes(folder), IsADirectoryError),
        (lambda: yard.write_bytes(folder, b"x"), IsADirectoryError),
        (lambda: yard.write_bytes(folder, bytes(5 << 20)), IsADirectoryError),
        (lambda: yard.write_bytes("file/below", b"x"), NotADirectoryError),
    ]:
        with pytest.raises(expected) as fault:
            operation()
        assert isinstance(fault.value, ToolyardError)
    assert not list(tmp_path.glob("out/*"))


def test_a_folder_and_a_file_make_the_round_trip(yard, folder, tmp_path):
    original = tmp_path / "original"
    (original / "deep" / "empty").mkdir(parents=True)
    (original / "run.sh").write_bytes(b"#!/bin/sh\r\n\xff")
    (original / "run.sh").chmod(0o750)
    (original / os.fsdecode(b"not \xff utf-8")).write_text("odd")
    (original / "deep" / "relative").symlink_to("../run.sh")
    (original / "deep" / "absolute").symlink_to("/nowhere")
    os.utime(original / "run.sh", (1_000_000_000, 1_000_000_000))
    original.chmod(0o710)
    with yard.workspace() as box:
        box.upload(original, "there")
        box.download("there", tmp_path / "back" / "again")
        box.upload(original / "run.sh", "single.sh")
        box.download("single.sh", tmp_path / "back" / "single.sh")
    assert snapshot(folder / "there") == snapshot(tmp_path / "back" / "again") == snapshot(original)
    assert stat.S_IMODE((tmp_path / "back" / "single.sh").stat().st_mode) == 0o750
    assert stat.S_IMODE((tmp_path / "back" / "again").stat().st_mode) == 0o710
    assert (tmp_path / "back" / "again" / "run.sh").stat().st_mtime == 1_000_000_000


def test_a_download_that_meets_the_other_kind_changes_nothing(yard, folder, tmp_path):
    yard.exec("mkdir -p results/logs; touch results/{a,m,z} results/logs/run")
    here = tmp_path / "here"
    (here / "has a folder" / "m").mkdir(parents=True)
    (here / "has a file").mkdir()
    (here / "has a file" / "logs").write_text("mine")
    before = snapshot(here)
    for path, destination, kind in [
        ("results", "has a folder", "is_directory"),
        ("results", "has a file", "not_directory"),
        ("results", "has a file/logs", "not_directory"),
        ("results/a", "has a folder", "is_directory"),
    ]:
        with pytest.raises(WorkspaceError) as refusal:
            yard.download(path, here / destination)
        assert (refusal.value.kind, snapshot(here)) == (kind, before)


def test_text_is_not_taken_for_bytes(yard):
    with pytest.raises(TypeError, match="encode"):
        yard.write_bytes("note.txt", "é")


def archive_of(*entries):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, target, 0o4755
            tar.addfile(entry)
    return archive


def test_an_archive_cannot_reach_outside_its_folder(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    before = snapshot(outside), outside.stat().st_mode
    way_out = ("link", tarfile.SYMTYPE, str(outside))
    for number, entries in enumerate(
        [
            [("../outside/kept", tarfile.REGTYPE, "")],
            [(f"{outside}/kept", tarfile.REGTYPE, "")],
            [way_out, ("link/kept", tarfile.REGTYPE, "")],
            [way_out, ("link", tarfile.DIRTYPE, "")],
            [way_out, ("hard", tarfile.LNKTYPE, "link/kept")],
            [("link", tarfile.SYMTYPE, f"{outside}/kept"), ("hard", tarfile.LNKTYPE, "link")],
        ]
    ):
        with pytest.raises(WorkspaceError) as refusal:
            _archive.unpack(archive_of(*entries), tmp_path / f"folder-{number}")
        assert refusal.value.kind == "bad_archive"

    replaces_link = archive_of(("name", tarfile.SYMTYPE, f"{outside}/kept"), ("name", tarfile.REGTYPE, ""))
    _archive.unpack(replaces_link, tmp_path / "replaced")
    assert stat.filemode((tmp_path / "replaced" / "name").lstat().st_mode) == "-rwxr-xr-x"
    assert (snapshot(outside), outside.stat().st_mode) == before
