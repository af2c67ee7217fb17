"""Reads from a page of the manual the steps that a reader takes.

A `console` block holds commands, each after `$ ` and followed by what it prints. Any other block is a file to save if
the sentence before it ends in "as `NAME`:". The remaining blocks are not steps: they install something, or name the
reader's own machines.
"""

import re
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
GUIDES = CHECKOUT / "docs/guides"

BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"\bas\s+`([^`]+)`:\s*\Z")
# A command goes on while its lines end in a backslash.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


@dataclass(frozen=True)
class Command:
    source: str
    output: str


@dataclass(frozen=True)
class File:
    name: str
    content: str


def steps_of(page: str) -> list[Command | File]:
    steps = []
    for block in BLOCK.finditer(page):
        if block["language"] == "console":
            steps += commands_of(block["text"])
        elif name := FILE_NAME.search(page[: block.start()]):
            steps.append(File(name[1], block["text"]))
    return steps


def commands_of(transcript: str) -> list[Command]:
    before_first, *parts = COMMAND.split(transcript)
    assert not before_first, f"a console block has to start with a command: {before_first}"
    return [Command(source, output) for source, output in zip(parts[::2], parts[1::2])]


def section_of(page: str, heading: str) -> str:
    """Return what stands under a heading of the second level, with its subsections."""
    _, found, rest = page.partition(f"\n## {heading}\n")
    assert found, f"the page has no section {heading}"
    return rest.partition("\n## ")[0]


def file_of(page: str, name: str) -> str:
    [content] = [step.content for step in steps_of(page) if isinstance(step, File) and step.name == name]
    return content
