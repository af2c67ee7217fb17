#!/usr/bin/env python3
"""edit_accuracy.py with harder cases: more slips and traps, larger edits, and two slips at once."""

from __future__ import annotations

import html
import json
import re
import sys
import unicodedata
from collections.abc import Callable
from random import Random

import edit_cases as basic
from edit_accuracy import main, system_sources
from edit_cases import WORD, Case, Row, Slip, each, filled, gone, indent, lookalikes, need, reword, side, squash

OPERATORS = {"==": "!=", "!=": "==", "+": "-", "-": "+", "<": "<=", ">": ">=", "&&": "||", "=": "+=", "*": "/"}


def kept_row(case: Case, rng: Random) -> int:
    need(rows := [at for at, (old, new) in enumerate(case.sent) if old == new and old and old.strip()])
    return rng.choice(rows)


def edited_row(case: Case) -> int:
    need(rows := [at for at, (old, new) in enumerate(case.rows) if old and old != new])
    return rows[0]


def is_long_and_unique(case: Case) -> bool:
    block = side(case.rows, 0)
    return sum(bool(WORD.search(line)) for line in block) >= 6 and lookalikes(case.file(block), block) == 1


def also_encode(case: Case, encode: Callable[[str], str]) -> None:
    earlier = case.encode
    case.encode = lambda text: encode(earlier(text))


def typography_typed(case: Case, rng: Random) -> None:
    need(case.action == "change word" and (case.string(0) + case.string(1)).isascii())
    case.sent = each(case.sent, basic.typeset)
    need(len({re.sub("[\t\n -~]", "", case.string(which)) for which in (0, 1)}) == 1)


def accents_decomposed(case: Case, rng: Random) -> None:
    line = (case.rows[at := kept_row(case, rng)][0] or "") + " café"
    case.rows[at], case.sent[at] = (unicodedata.normalize("NFD", line),) * 2, (line, line)


def hard_space_indent(case: Case, rng: Random) -> None:
    case.sent = each(case.sent, lambda line: indent(line).replace(" ", "\xa0") + line.lstrip(" \t"))
    need(case.action in ("change word", "delete line", "insert line"))


def quotes_escaped(case: Case, rng: Random) -> None:
    need("\\" not in case.string(0) + case.string(1))
    also_encode(case, lambda text: text.replace('"', '\\"'))


def json_escaped(case: Case, rng: Random) -> None:
    also_encode(case, lambda text: json.dumps(text)[1:-1])


def breaks_escaped_beside_escapes(case: Case, rng: Random) -> None:
    need(re.search(r'"[^"\n]*\\n[^"\n]*"', case.string(0)) and case.action == "change word")
    need(case.string(0).count("\\n") == case.string(1).count("\\n"))
    also_encode(case, lambda text: text.replace("\n", "\\n"))


def html_escaped(case: Case, rng: Random) -> None:
    also_encode(case, lambda text: html.escape(text, quote=False))


def fenced(case: Case, rng: Random) -> None:
    need("```" not in case.before())
    also_encode(case, lambda text: "```text\n" + text.removesuffix("\n") + "\n```")


def crlf_typed(case: Case, rng: Random) -> None:
    also_encode(case, lambda text: text.replace("\n", "\r\n"))


def numbers_restyled(case: Case, rng: Random) -> None:
    form, first = rng.choice(["{:6}|{}", "{:6}\t{}", "{:4}→{}", "{}: {}", "{}| {}"]), len(case.head) + 1
    need(len(filled(side(case.sent, 0))) > 1)
    also_encode(case, lambda text: "".join(form.format(*x) for x in enumerate(re.findall(".*\n|.+", text), first)))


def numbers_in_old_only(case: Case, rng: Random) -> None:
    old = case.string(0)
    basic.line_numbers(case, rng)
    numbered = case.encode
    case.encode = lambda text: numbered(text) if text == old else text


def blank_added(case: Case, rng: Random) -> None:
    rows = case.sent
    need(gaps := [at for at in range(1, len(rows)) if all(rows[at - 1] + rows[at])])
    rows.insert(rng.choice(gaps), ("", ""))


def all_blanks_dropped(case: Case, rng: Random) -> None:
    need(case.action == "change word")
    case.sent = [row for row in case.sent if row != ("", "")]


def blanks_hold_spaces(case: Case, rng: Random) -> None:
    rows = rng.choice([case.rows, case.sent])
    rows[:] = [("    ", "    ") if row == ("", "") else row for row in rows]


def operators_respaced(case: Case, rng: Random) -> None:
    line = case.sent[at := kept_row(case, rng)][0] or ""
    line = re.sub(r"(?<=\w) ([=+*]) (?=\w)", r"\1", line) if rng.random() < 0.5 else re.sub(r"(?<=\w), ", ",", line)
    case.sent[at] = (line, line)


def spaces_doubled(case: Case, rng: Random) -> None:
    need(case.action != "nest line")
    case.sent = each(case.sent, lambda line: re.sub(r"(?<=\S) (?=\S)", "  ", line))


def shifted_by_one(case: Case, rng: Random) -> None:
    case.sent = each(case.sent, lambda line: " " + line)


def three_space_indent(case: Case, rng: Random) -> None:
    need(case.unit)
    basic.reindent(case, "   ")


def stray_edges(case: Case, rng: Random) -> None:
    old, before, after = case.string(0), rng.choice([" ", "\n", ""]), rng.choice([" ", "  ", "\n"])
    need(not case.end)
    also_encode(case, lambda text: before + text + after if text == old else text)


def starts_inside_line(case: Case, rng: Random) -> None:
    old, new = case.sent[0]
    need(old == new and len(words := (old or "").split(None, 1)) == 2 and len(filled(side(case.sent, 0))) > 2)
    case.sent[0], case.verbatim = (words[1], words[1]), True
    need(squash(case.before()).count(squash(side(case.sent, 0))) == 1)


def ends_inside_line(case: Case, rng: Random) -> None:
    old, new = case.sent[-1]
    need(old == new and len(words := (old or "").rsplit(None, 1)) == 2 and len(filled(side(case.sent, 0))) > 2)
    case.sent[-1], case.verbatim, case.end = (words[0], words[0]), True, ""
    need(squash(case.before()).count(squash(side(case.sent, 0))) == 1)


def ends_the_file(case: Case, rng: Random) -> None:
    need(filled(side(case.rows, 1)[-1:]))
    case.tail, case.verbatim = [], True


def misspelt(case: Case, rng: Random) -> None:
    old, new = case.sent[at := edited_row(case)]
    need(is_long_and_unique(case) and case.action in ("change word", "delete line"))
    need(words := [word for word in re.findall(r"\b[a-z]{5,}\b", old or "") if new is None or word in new])
    word = rng.choice(words)
    typo = word[0] + word[2] + word[1] + word[3:]
    need(typo not in case.before() and (old or "").count(word) == 1 == (new or word).count(word))
    case.sent[at] = each([(old, new)], lambda line: line.replace(word, typo))[0]


def another_word_at_edge(case: Case, rng: Random) -> None:
    old, new = case.sent[at := rng.choice([0, -1])]
    need(is_long_and_unique(case) and old == new and len(WORD.findall(old or "")) >= 4)
    line = reword(old or "", rng, spare=" ".join(re.findall(r"\d+", old or "")))
    need(squash(line) not in squash(case.before() + case.string(1)))
    case.sent[at] = (line, line)
    case.found = side(case.rows, 0)


def reshape(case: Case, rows: list[Row]) -> None:
    need(case.action == "change word" and case.unit and rows != case.rows)
    case.rows, case.sent = rows, list(rows)


def nested_block_added(case: Case, rng: Random) -> None:
    margin, unit = indent(case.rows[at := edited_row(case)][0] or ""), case.unit
    added = [f"{margin}for each in queue:", f"{margin}{unit}if each.due:", f"{margin}{unit * 2}each.go()"]
    reshape(case, [*case.rows[: at + 1], *((None, line) for line in added), *case.rows[at + 1 :]])


def block_wrapped(case: Case, rng: Random) -> None:
    margin = min((indent(line) for line in filled(side(case.rows, 0))), key=len)
    inner: list[Row] = [(old, new and new.strip() and case.unit + new or new) for old, new in case.rows]
    reshape(case, [(None, margin + "guarded {"), *inner, (None, margin + "} // guarded")])


def block_unwrapped(case: Case, rng: Random) -> None:
    (first, _), *rest = case.rows
    need(rest and all(line.startswith(indent(first or "") + case.unit) for line in filled(side(rest, 0))))
    reshape(case, [(first, None), *((old, new and new.replace(case.unit, "", 1)) for old, new in rest)])


def line_moved(case: Case, rng: Random) -> None:
    rows = list(case.rows)
    line = rows[at := kept_row(case, rng)][0] or ""
    need(at < len(rows) - 1 and squash(side(rows, 0)).count(squash(line)) == 1)
    rows[at] = (line, None)
    reshape(case, [*rows, (None, line)])


def instead(case: Case, at: int, lines: list[str]) -> None:
    """The file holds these lines where the model expects that row's."""
    gone(case, side(case.rows[:at], 0) + lines + side(case.rows[at + 1 :], 0))
    need(case.found != side(case.rows, 1))


def other_operator(case: Case, rng: Random) -> None:
    line = case.rows[at := rng.choice([edited_row(case), kept_row(case, rng)])][0] or ""
    need(present := [mark for mark in OPERATORS if f" {mark} " in line])
    mark = rng.choice(present)
    instead(case, at, [line.replace(f" {mark} ", f" {OPERATORS[mark]} ", 1)])


def other_number(case: Case, rng: Random) -> None:
    line = case.rows[at := rng.choice([edited_row(case), kept_row(case, rng)])][0] or ""
    instead(case, at, [re.sub(r"\b\d+\b", lambda number: number[0] + "5", line, count=1)])


def other_case(case: Case, rng: Random) -> None:
    line = case.rows[at := edited_row(case)][0] or ""
    instead(case, at, [WORD.sub(lambda word: word[0].swapcase(), line, count=1)])


def longer_name(case: Case, rng: Random) -> None:
    line = case.rows[at := edited_row(case)][0] or ""
    case.found = side(case.rows[:at], 0) + [WORD.sub(r"max_\g<0>", line, count=1)] + side(case.rows[at + 1 :], 0)
    case.sent = each(case.sent, lambda text: text + " ")
    need(lookalikes(case.before(), side(case.rows, 0)) == 1)


def other_string(case: Case, rng: Random) -> None:
    """A space inside a string is part of its value."""
    line = case.rows[at := edited_row(case)][0] or ""
    need(line.count('"') == 2 and "\\" not in line and "'" not in line)
    case.found = side(case.rows[:at], 0) + [line.replace('"', '" ', 1)] + side(case.rows[at + 1 :], 0)
    need('" ' not in line)


def line_gained(case: Case, rng: Random) -> None:
    need(at := rng.randrange(len(case.rows)))
    need(filled(side(case.rows[:at], 0)) and filled(side(case.rows[at:], 0)))
    instead(case, at, [indent(case.rows[at][0] or "") + "audit(request)", *side([case.rows[at]], 0)])


def line_lost(case: Case, rng: Random) -> None:
    instead(case, kept_row(case, rng), [])
    need(not lookalikes(case.before(), side(case.rows, 0)))


def lines_swapped(case: Case, rng: Random) -> None:
    block = side(case.rows, 0)
    need(at := rng.randrange(len(block)))
    block[at - 1], block[at] = block[at], block[at - 1]
    gone(case, block)


def two_words_wrong(case: Case, rng: Random) -> None:
    first, second = kept_row(case, rng), kept_row(case, rng)
    need(first != second)
    gone(case, [reword(a, rng) if at in (first, second) else a for at, (a, _) in enumerate(case.rows) if a is not None])
    need(not lookalikes(case.before(), side(case.rows, 0)))


def short_block_wrong_word(case: Case, rng: Random) -> None:
    need(len(side(case.rows, 0)) < 5)
    instead(case, at := kept_row(case, rng), [reword(case.rows[at][0] or "", rng)])


def near_twins(case: Case, rng: Random) -> None:
    need(is_long_and_unique(case))
    instead(case, at := kept_row(case, rng), [reword(case.rows[at][0] or "", rng)])
    twin = case.found or []
    instead(case, at := kept_row(case, rng), [reword(case.rows[at][0] or "", rng)])
    case.tail = case.tail + twin


def nested_otherwise(case: Case, rng: Random) -> None:
    block = side(case.rows, 0)
    need(case.unit and (at := rng.randrange(len(block))) > 1)
    need(block[at].strip() and block[at - 1].strip() and indent(block[at]) == indent(block[at - 1]))
    case.found = [*block[:at], case.unit + block[at], *block[at + 1 :]]
    need(case.found != side(case.rows, 1))


def after(prepare: Slip, slip: Slip) -> Slip:
    def both(case: Case, rng: Random) -> None:
        prepare(case, rng)
        state = case.before(), case.string(0)
        slip(case, rng)
        need(state != (case.before(), case.string(0)))

    both.__name__ = f"{prepare.__name__}, {slip.__name__}"
    return both


SLIPS: list[Slip] = [typography_typed, accents_decomposed, hard_space_indent, quotes_escaped, json_escaped]
SLIPS += [html_escaped, fenced, crlf_typed, numbers_restyled, numbers_in_old_only, blank_added, all_blanks_dropped]
SLIPS += [blanks_hold_spaces, operators_respaced, spaces_doubled, shifted_by_one, three_space_indent, stray_edges]
SLIPS += [misspelt, breaks_escaped_beside_escapes]
TRAPS: list[Slip] = [other_operator, other_number, other_case, longer_name, other_string, line_gained, line_lost]
TRAPS += [lines_swapped, two_words_wrong, short_block_wrong_word, near_twins, nested_otherwise, another_word_at_edge]
SHAPES: list[Slip] = [nested_block_added, block_wrapped, block_unwrapped, line_moved]
SHAPES += [ends_the_file]
INDENTS: list[Slip] = [basic.dedented, basic.over_indented, basic.tabs_vs_spaces, basic.indent_width]
OTHERS: list[Slip] = [basic.trailing_whitespace, basic.spaces_collapsed, basic.literal_escapes, basic.crlf_file]
OTHERS += [basic.blank_edges, basic.blank_dropped, basic.line_numbers, basic.misspelled_word]
OTHERS += [json_escaped, quotes_escaped, basic.first_indent_dropped, starts_inside_line, ends_inside_line]

KINDS = [[slip] for slip in SLIPS + TRAPS]
KINDS += [[after(shape, slip)] for shape in SHAPES for slip in INDENTS]
KINDS += [[first, second] for first in INDENTS for second in OTHERS]
KINDS += [[basic.dedented, second] for second in (basic.tabs_vs_spaces, basic.indent_width)]
KINDS += [[trap, slip] for trap in (basic.stale, basic.already_applied, basic.twice) for slip in INDENTS[:2]]

if __name__ == "__main__":
    sys.exit(main(KINDS, system_sources, cases=10 * len(KINDS), floor=95))
