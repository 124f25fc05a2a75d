"""A calculation, its plausible mistakes, and the ways in which people and models write one."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

OPERATORS = "+-*/"


@dataclass(frozen=True)
class Calculation:
    operands: tuple[Fraction, ...]
    operators: tuple[str, ...]
    slip: int = 0  # how far the stated result is from the true one

    @property
    def result(self) -> Fraction:
        terms = [self.operands[0]]
        for operator, operand in zip(self.operators, self.operands[1:], strict=True):
            if operator in "+-":
                terms.append(operand if operator == "+" else -operand)
            else:
                terms[-1] *= operand if operator == "*" else 1 / operand
        return sum(terms, Fraction(self.slip))


def number(value: Fraction) -> str:
    return f"{float(value):.2f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Notation:
    """A right step and its wrong twin share one, so that notation tells nothing."""

    times: str
    divide: str
    space: str = " "
    frame: str = "{}"

    def expression(self, calculation: Calculation) -> str:
        signs = {"+": "+", "-": "-", "*": self.times, "/": self.divide}
        parts = [number(calculation.operands[0])]
        for operator, operand in zip(calculation.operators, calculation.operands[1:], strict=True):
            parts += [signs[operator], number(operand)]
        return self.space.join(parts)

    def equation(self, calculation: Calculation) -> str:
        sides = [self.expression(calculation), "=", number(calculation.result)]
        return self.frame.format(self.space.join(sides))


NOTATIONS = (
    Notation("*", "/"),
    Notation("*", "/"),
    Notation("*", "/", space=""),
    Notation("x", "/"),
    Notation("×", "÷"),
    Notation("×", "/"),
    Notation(r"\times", r"\div", frame=r"\( {} \)"),
    Notation(r"\times", "/", frame=r"\[ {} \]"),
    Notation(r"\cdot", r"\div", frame="${}$"),
)


def _put(values: tuple, index: int, value: object) -> tuple:
    return (*values[:index], value, *values[index + 1 :])


def near(value: Fraction, rng: random.Random) -> Fraction:
    """Another number that is as long and as round."""
    digits = number(value).replace(".", "").strip("0")
    unit = value / int(digits)
    choices = range(max(2, 10 ** (len(digits) - 1)), 10 ** len(digits))
    alike = [one for one in choices[:1000] if one % 10 and (one % 5 == 0) == digits.endswith("5")]
    return unit * rng.choice(alike if len(alike) > 1 else choices)


def _mistakes(
    right: Calculation, kind: str, known: Sequence[Fraction], rng: random.Random
) -> Iterator[Calculation]:
    if kind == "operator":
        for index in range(len(right.operators)):
            for operator in OPERATORS:
                yield replace(right, operators=_put(right.operators, index, operator))
    elif kind == "arithmetic":
        yield replace(right, slip=rng.choice([-10, -3, -2, -1, 1, 2, 3, 10]))
    elif kind == "order":
        yield replace(right, operands=right.operands[::-1])
    elif kind == "dropped":
        if len(right.operands) > 2:
            yield Calculation(right.operands[:-1], right.operators[:-1])
    elif kind == "extra":
        for other in known:
            for operator in "+-*" if other not in right.operands else "":
                yield Calculation((*right.operands, other), (*right.operators, operator))
    else:
        for index, operand in enumerate(right.operands):
            misread = [one for one in [near(operand, rng)] if operand in known and one not in known]
            unused = [one for one in known if one not in right.operands]
            for other in unused if kind == "quantity" else misread:
                yield replace(right, operands=_put(right.operands, index, other))


class Mistakes:
    """Draws wrong twins whose operators, over a whole file, are as common as the right ones'."""

    def __init__(self, ragged: float = 0.0) -> None:
        self._ragged = ragged
        self._surplus: Counter[str] = Counter()

    def draw(
        self, right: Calculation, kind: str, known: Sequence[Fraction], rng: random.Random
    ) -> Calculation | None:
        """`kind`: operator, quantity (another known one), misread (one never given), arithmetic,
        order, dropped (the last term) or extra (a known quantity as one more term).
        """
        largest = 10 * max(*known, right.result)
        # Real mistakes sometimes show in a ragged result, but most twins must need the problem.
        places = 100 if right.result.denominator > 1 or rng.random() < self._ragged else 1
        candidates = [
            wrong
            for wrong in _mistakes(right, kind, known, rng)
            if 0 < wrong.result < largest
            and wrong.result != right.result
            and (wrong.result * places).denominator == 1
        ]
        rng.shuffle(candidates)
        if not candidates:
            return None
        wrong = min(candidates, key=lambda one: sum(self._surplus[sign] for sign in one.operators))
        if kind != "operator":
            return wrong
        surplus = self._surplus.copy()
        surplus.update(wrong.operators)
        surplus.subtract(right.operators)
        if max(map(abs, surplus.values())) > 40:
            return None
        self._surplus = surplus
        return wrong
