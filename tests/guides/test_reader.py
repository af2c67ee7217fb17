"""The reader of pages fails when a page is wrong."""

import pytest


def console(transcript):
    return f"```console\n{transcript}```\n"


def test_files_folders_and_variables_carry_over_and_other_blocks_are_not_run(reader):
    page = (
        console("$ ls -A\n$ mkdir work && cd work\n$ export NAME=Ada\n")
        + 'Save this as `greet.sh`:\n\n```sh\necho "Hello, $NAME"\n```\n'
        + "Install it:\n\n```sh\nexit 1\n```\n"
        + console("$ bash \\\n    greet.sh\nHello, Ada\n$ pwd\n/home/ada/work\n")
    )
    reader.follow(page)
    assert (reader.home / "work/greet.sh").read_text() == 'echo "Hello, $NAME"\n'


def test_times_and_ids_may_differ(reader):
    printed = "2031-01-02 03:04:05  ok   1.9 s  proc_0123456789ab"
    reader.follow(console(f"$ echo '{printed}'\n2026-12-31 01:58:24  ok   12 ms  proc_9b1de07c55aa\n"))


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        (console("$ echo 41\n42\n"), r"-42\s+\+41"),
        (console("$ echo one; echo two\none\n"), r"\+two"),
        (console("$ echo one\none\ntwo\n"), "-two"),
        (console("$ echo warning >&2\n"), r"\+warning"),
        (console("$ echo 'ends after 10 s or so'\nends after 20 s or so\n"), "-ends after 20 s"),
        (console("$ false | cat\n"), "failed"),
        (console("$ exit 0\n$ true\n"), "was not reached"),
        ("Save this as `missing/file`:\n\n```text\nx\n```\n" + console("$ true\n"), "was not reached"),
        (console("output without a command\n"), "has to start with a command"),
        ("A page with no steps.\n", "has no command"),
    ],
)
def test_a_wrong_page_fails(reader, page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(page)
