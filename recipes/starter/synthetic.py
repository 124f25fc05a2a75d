"""Synthetic labels: a sound solution, and twins of it that a rule made wrong in one place."""

import random
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction

from calculations import Mistakes, near, number
from lines import Line, carry_through, is_writable, numbers, read_line, renumber, substitute
from styles import ENDINGS, Row, Style

KINDS = (
    *("operator",) * 6,
    *("quantity",) * 5,
    *("misread",) * 2,
    *("arithmetic", "order", "dropped", "dropped", "extra"),
)


def reference_lines(record: Row) -> list[str]:
    """A GSM8K solution without its calculator's notes, and with its answer as the last line."""
    return [line.strip() for line in re.sub(r"<<[^>]*>>", "", record["answer"]).split("\n") if line]


def word_problem(
    problem: str,
    solution: Sequence[str],
    mistakes: Mistakes,
    rng: random.Random,
    kinds: Sequence[str] = KINDS,
) -> Iterator[Row]:
    """The sound solution with new numbers and a new style, then a twin for each line."""
    ending = rng.choice(ENDINGS)
    texts = [ending.format(text[5:]) if text.startswith("#### ") else text for text in solution]
    problem, lines = renumber(problem, [read_line(text) for text in texts], rng)
    style = Style.draw(problem, rng)

    def twin(kept: int, wrong: Sequence[Line], kind: str) -> Row:
        row = style.row(problem, [*map(str, [*lines[:kept], *wrong])], kept)
        return {**row, "labels": [None] * (len(row["steps"]) - 1) + [False], "kind": kind}

    yield {**style.row(problem, [*map(str, lines)], None), "kind": "sound"}
    known = [value for value in numbers(problem) if is_writable(value)]
    for index, line in enumerate(lines):
        rest = lines[index + 1 :]
        if right := line.calculation:
            for kind in rng.sample(kinds, min(4, len(kinds))) if known else []:
                if wrong := mistakes.draw(right, kind, known, rng):
                    pairs = zip(right.operands, wrong.operands, strict=False)
                    misread = {old: new for old, new in pairs if kind == "misread" and old != new}
                    later = carry_through(rest, {right.result: wrong.result})
                    yield twin(index, [line.calculating(wrong, misread), *later], kind)
                    break
            known.append(right.result)
            answer = numbers(str(lines[-1]))[-1:]
            if "=" in str(rest[0] if rest else "") and answer != [right.result]:
                early = Line(ending.format(number(right.result)))
                if kinds is KINDS and rng.random() < 0.15:
                    yield twin(index + 1, [early], "unfinished")
        elif kinds is KINDS and rng.random() < 0.4 and (change := _miscopy(str(line), known, rng)):
            wrong_line = Line(substitute(str(line), change))
            yield twin(index, [wrong_line, *carry_through(rest, change)], "miscopied")


def _miscopy(text: str, known: Sequence[Fraction], rng: random.Random) -> dict[Fraction, Fraction]:
    """One number of the text, if it has any, and a like one that was never given."""
    values = [value for value in numbers(text) if is_writable(value) and value < 10**6]
    if not values:
        return {}
    value = rng.choice(values)
    other = near(value, rng)
    return {} if other in [*known, *values] else {value: other}


def misplaced(problem: str, other: Row) -> Row:
    """The first calculation of another problem's solution, which can say nothing about this one."""
    steps = [step for step in other["steps"] if "=" in step][:1] or other["steps"][-1:]
    return {"problem": problem, "steps": steps, "labels": [False], "kind": "misplaced"}
