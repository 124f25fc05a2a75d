"""The lines of a worked word problem, read so that their numbers can be changed."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from calculations import Calculation, near, number

NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|(?<!\w)\.\d+")
_SIGN = re.compile(r"(?<!\S)[-–+*×x/](?![^\s$])|[+*×]")
_TO_RESULT = re.compile(r"[\w\s/'’-]{0,40}= ?\$?")
_OPERATOR = {"x": "*", "×": "*", "–": "-"}
# These also come from words (twice, a week, a dozen), so a line's use of one has no sure origin.
_UNSPOKEN = {1, 2, 3, 4, 7, 10, 12, 24, 52, 60, 100, 1000}
_SPELLED = {"five": 5, "six": 6, "eight": 8, "nine": 9, "eleven": 11, "fifteen": 15, "twenty": 20}

Changes = dict[Fraction, Fraction]


def _value(found: re.Match[str]) -> Fraction:
    return Fraction(found[0].replace(",", ""))


def numbers(text: str) -> list[Fraction]:
    return [_value(found) for found in NUMBER.finditer(text)]


def is_writable(value: Fraction) -> bool:
    return value > 0 and (100 * value).denominator == 1


def substitute(text: str, changes: Changes) -> str:
    def changed(found: re.Match[str]) -> str:
        return number(changes[_value(found)]) if _value(found) in changes else found[0]

    return NUMBER.sub(changed, text)


@dataclass(frozen=True)
class Line:
    """Words, then perhaps one calculation with words between its terms, then words again."""

    before: str
    calculation: Calculation | None = None
    around_signs: tuple[tuple[str, str], ...] = ()
    times: str = "*"
    to_result: str = ""
    after: str = ""

    def __str__(self) -> str:
        if not (calculation := self.calculation):
            return self.before
        text = self.before + number(calculation.operands[0])
        around = [*self.around_signs, (" ", " ") if " " in self.to_result else ("", "")]
        terms = zip(calculation.operators, calculation.operands[1:], around, strict=False)
        for operator, operand, (left, right) in terms:
            text += left + operator.replace("*", self.times) + right + number(operand)
        return text + self.to_result + number(calculation.result) + self.after

    def calculating(self, calculation: Calculation, changes: Changes) -> "Line":
        """The words follow the changed numbers, and the changed result."""
        assert self.calculation
        changes = {self.calculation.result: calculation.result, **changes}
        before, after = (substitute(text, changes) for text in (self.before, self.after))
        return replace(self, before=before, calculation=calculation, after=after)


def read_line(text: str) -> Line:
    """A line's calculation is taken only if it is plain, right, and the only one."""
    found = list(NUMBER.finditer(text))
    gaps = [text[one.end() : other.start()] for one, other in pairwise(found)]
    ends = [index for index, gap in enumerate(gaps) if "=" in gap]
    if len(ends) != 1 or not _TO_RESULT.fullmatch(gaps[last := ends[0]]):
        return Line(text)
    first, signs = last, []
    while first and len(gap := gaps[first - 1]) < 40 and not re.search(r"[():,%]", gap):
        if len(matches := list(_SIGN.finditer(gap))) != 1:
            break
        first, signs = first - 1, [matches[0], *signs]
    values = [_value(one) for one in found[first : last + 2]]
    if not signs or not all(map(is_writable, values)):
        return Line(text)
    operators = tuple(_OPERATOR.get(sign[0], sign[0]) for sign in signs)
    calculation = Calculation(tuple(values[:-1]), operators)
    if calculation.result != values[-1]:
        return Line(text)
    return Line(
        before=text[: found[first].start()],
        calculation=calculation,
        around_signs=tuple((one.string[: one.start()], one.string[one.end() :]) for one in signs),
        times=next((sign[0] for sign in signs if sign[0] in "x×"), "*"),
        to_result=gaps[last],
        after=text[found[last + 1].end() :],
    )


def carry_through(lines: Sequence[Line], changes: Changes) -> Iterator[Line]:
    """The lines as they follow from changed numbers, up to one that cannot be worked again."""
    changes = dict(changes)
    for line in lines:
        if old := line.calculation:
            new = replace(old, operands=tuple(changes.get(one, one) for one in old.operands))
            if not is_writable(new.result) or new.result.denominator > old.result.denominator:
                return
            yield line.calculating(new, changes)
            if new.result != old.result:
                changes[old.result] = new.result
        elif "=" in line.before and changes.keys() & numbers(line.before):
            return
        else:
            yield Line(substitute(line.before, changes))


def renumber(problem: str, lines: list[Line], rng: random.Random) -> tuple[str, list[Line]]:
    """The same story with other numbers, so that no right step can be learned by heart."""
    calculations = [line.calculation for line in lines if line.calculation]
    spelled = [_SPELLED[word] for word in re.findall(r"\w+", problem.lower()) if word in _SPELLED]
    origins = Counter([*numbers(problem), *spelled, *(one.result for one in calculations)])
    used = {operand for one in calculations for operand in one.operands}
    if set(numbers(" ".join(map(str, lines)))) - origins.keys() - _UNSPOKEN:
        return problem, lines
    traceable = {value for value, count in origins.items() if count == 1} - _UNSPOKEN
    free = [value for value in numbers(problem) if value in traceable & used]
    for _ in range(12 if free else 0):
        changes = {value: near(value, rng) for value in free if rng.random() < 0.6}
        redone = list(carry_through(lines, changes))
        if changes and len(redone) == len(lines):
            pairs = zip((one.calculation for one in lines), redone, strict=True)
            if all(old.result in traceable for old, new in pairs if old != new.calculation):
                return substitute(problem, changes), redone
    return problem, lines
