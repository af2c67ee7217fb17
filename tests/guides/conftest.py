"""Gives each test a new reader. `.ci/guides` builds the programs and starts the fixtures that these tests need."""

import os
from pathlib import Path

import pytest
from pages import CHECKOUT
from reader import Reader

# For each fixture of `cargo xtask with-backend`, the variables that lead to it. The first is always set.
FIXTURE_VARIABLES = {
    "docker": ("TERMINAL_DOCKER_IMAGE", "TERMINAL_DOCKER_", "DOCKER_"),
    "kubernetes": ("TERMINAL_KUBERNETES_IMAGE", "TERMINAL_KUBERNETES_", "KUBE"),
    "ssh": ("TERMINAL_SSH_HOST", "TERMINAL_SSH_"),
}


@pytest.fixture
def require():
    """A function that skips the test, or fails it in a strict run, unless something that it needs is there."""

    def check(is_there, advice):
        if not is_there:
            stop = pytest.fail if os.environ.get("TOOLYARD_TEST_STRICT") == "1" else pytest.skip
            stop(advice)

    return check


@pytest.fixture
def built():
    """The folder with the program and the examples."""
    return Path(os.environ.get("TOOLYARD_TEST_BUILT", CHECKOUT / "target/debug"))


@pytest.fixture
def reader(tmp_path, built, require):
    require((built / "toolyard").exists(), "needs the program: run .ci/guides")
    return Reader(tmp_path, built / "toolyard")


@pytest.fixture
def connect(reader, require):
    """A function that gives the reader a backend's fixture, where a page has them name an image or a host."""

    def give(backend):
        prefixes = FIXTURE_VARIABLES[backend]
        in_fixture = "TOOLYARD_TEST_FIXTURE" in os.environ and prefixes[0] in os.environ
        require(in_fixture, f"needs a fixture: run it under `cargo xtask with-backend {backend}`")
        reader.variables |= {name: value for name, value in os.environ.items() if name.startswith(prefixes)}

    return give
