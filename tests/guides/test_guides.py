"""Follows the README's transcript and the three guides from start to end."""

import re
import shlex
import sys
from pathlib import Path

from pages import CHECKOUT, GUIDES, file_of


def test_readme(reader):
    readme = (CHECKOUT / "README.md").read_text()
    assert "\n$ toolyard undo" in readme
    reader.follow(readme)
    assert (reader.home / "demo/docs/guide.md").read_text() == "Hello\n"


def test_project(reader, connect):
    connect("docker")
    connect("ssh")
    reader.homes.append(Path(reader.variables["TERMINAL_SSH_KEY"]).with_name("remote-home"))
    reader.follow((GUIDES / "project.md").read_text())


def test_evaluation(reader, connect):
    connect("docker")
    connect("kubernetes")
    # With -S, Python sees no installed package. So the guide cannot depend on one that its reader lacks.
    package = shlex.quote(str(CHECKOUT / "python"))
    reader.install("python", f'PYTHONPATH={package} exec {shlex.quote(sys.executable)} -B -S "$@"')
    reader.follow((GUIDES / "evaluation.md").read_text())


def test_embedding(reader, built, require):
    page = (GUIDES / "embedding.md").read_text()
    source = file_of(page, "~/my-agent/src/main.rs")
    assert source == (CHECKOUT / "toolyard/examples/fix_a_test.rs").read_text()

    # A project of its own would compile every dependency again, so the example stands in for the reader's build.
    example = built / "examples/fix_a_test"
    require(example.exists(), "needs the example fix_a_test: run .ci/guides")
    (reader.home / "my-agent/src").mkdir(parents=True)
    (reader.home / "my-agent/target/debug").mkdir(parents=True)
    (reader.home / "my-agent/target/debug/my-agent").symlink_to(example)
    reader.follow(page)


def test_embedding_adds_every_crate_that_its_code_uses():
    page = (GUIDES / "embedding.md").read_text()
    added = set(re.findall(r"^cargo add (\w+)", page, re.MULTILINE))
    used = set(re.findall(r"(?<![:\w])([a-z_]+)::(?!<)", file_of(page, "~/my-agent/src/main.rs")))
    assert used - {"std"} == added
