"""Gives each test a home and a folder of its own, and turns the frameworks' telemetry off."""

import os
import tempfile

import pytest
from support import TOKEN, Sleeper, serve_http

from toolyard_sdk import Toolyard

# The frameworks read these as they are imported.
_frameworks_home = tempfile.TemporaryDirectory(prefix="toolyard-frameworks-")
os.environ.update(
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    MSWEA_GLOBAL_CONFIG_DIR=_frameworks_home.name,
    MSWEA_SILENT_STARTUP="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    TOOLYARD_HOME=_frameworks_home.name,
    XDG_CACHE_HOME=_frameworks_home.name,
    XDG_DATA_HOME=_frameworks_home.name,
)
for name in ("INSPECT_TELEMETRY", "INSPECT_API_KEY_OVERRIDE"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current directory, where local shells start."""
    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    # An empty home keeps the user's settings and slow login files out.
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TOOLYARD_HOME", str(tmp_path / "home"))
    return work


@pytest.fixture
def sleeper(tmp_path):
    return Sleeper(tmp_path)


@pytest.fixture
def url(folder, tmp_path):
    with serve_http(tmp_path) as (_, address):
        yield address


@pytest.fixture(params=["stdio", "http"])
def make_client(request, folder):
    """Makes a client of either kind, over each transport in turn."""
    if request.param == "stdio":
        return lambda kind=Toolyard, **options: kind("local", **options)
    address = request.getfixturevalue("url")
    return lambda kind=Toolyard, **options: kind.connect(address, TOKEN, **options)


@pytest.fixture
def yard(make_client):
    with make_client() as client:
        yield client
