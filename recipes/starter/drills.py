"""Questions that take one operation, each with a right step and a wrong twin."""

import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from calculations import NOTATIONS, OPERATORS, Calculation, Mistakes, Notation

QUESTIONS = {
    "+": (
        "What is {a} plus {b}?",
        "Find the sum of {a} and {b}.",
        "Add {a} and {b}.",
        "{name} has {a} {things} and buys {b} more. How many {things} does {name} have now?",
        "There are {a} red {things} and {b} blue {things}. How many are there altogether?",
        "{name} found {a} {things} on Monday and {b} on Tuesday. What is the total?",
        "Tom has {a} {things}. {name} has {b} more than Tom. How many does {name} have?",
    ),
    "-": (
        "What is {a} minus {b}?",
        "Find the difference between {a} and {b}.",
        "Subtract {b} from {a}.",
        "{name} has {a} {things} and gives away {b}. How many are left?",
        "A shop had {a} {things} and sold {b} of them. How many remain?",
        "{name} had ${a} and spent ${b}. How much money is left?",
        "Tom has {a} {things}. {name} has {b} fewer than Tom. How many does {name} have?",
    ),
    "*": (
        "What is {a} times {b}?",
        "Find the product of {a} and {b}.",
        "Multiply {a} by {b}.",
        "{name} has {a} boxes with {b} {things} each. How many {things} is that?",
        "{name} buys {a} {things} at ${b} each. What is the total cost?",
        "A car goes {a} miles per hour for {b} hours. How far does it travel?",
        "What is the area of a rectangle that is {a} m long and {b} m wide?",
        "Tom has {a} {things}. {name} has {b} times as many. How many does {name} have?",
    ),
    "/": (
        "What is {a} divided by {b}?",
        "Find the quotient of {a} and {b}.",
        "Divide {a} by {b}.",
        "{name} shares {a} {things} equally among {b} friends. How many does each get?",
        "{name} packs {a} {things} into bags of {b}. How many bags are needed?",
        "{name} paid ${a} for {b} {things}. How much did each one cost?",
        "A train covers {a} miles in {b} hours. What is its speed?",
    ),
}
SYMBOLIC = ("What is {}?", "Compute {}.", "Calculate {}.", "Evaluate {}", "{} = ?", "Find {}.")
_OPENINGS = ("{}", "{}", "{}.", "We get {}.", "So {}.", "The result is {}.", "Step 1: {}")
_NAMES = ("Ana", "Ben", "Maria", "Sam", "Lily", "Omar", "Kate", "John")
_THINGS = ("apples", "pens", "books", "eggs", "marbles", "cookies", "cards", "toys", "shirts")


def drill(
    mistakes: Mistakes,
    rng: random.Random,
    questions: dict[str, tuple[str, ...]] | None = QUESTIONS,
    symbolic: Sequence[str] = SYMBOLIC,
    kinds: Sequence[str] = ("operator",) * 5 + ("misread",) * 2 + ("arithmetic",) * 2,
) -> Iterator[dict[str, Any]]:
    """A question that takes one operation, asked in symbols or in words."""
    operator = rng.choice(OPERATORS)
    b = rng.randint(2, 12)
    # Whether b divides a must not tell the operator.
    a = b * rng.randint(2, 9) if operator == "/" or rng.random() < 0.5 else rng.randint(2, 15)
    if operator == "-":
        a, b = max(a, b) + (a == b), min(a, b)
    if a == b == 2:
        return  # kept unseen: the docs show the model this pair
    right = Calculation((Fraction(a), Fraction(b)), (operator,))
    if questions is None or (symbolic and rng.random() < 0.4):
        asked: Notation = rng.choice(NOTATIONS)
        problem = rng.choice(symbolic).format(asked.frame.format(asked.expression(right)))
    else:
        words = {"name": rng.choice(_NAMES), "things": rng.choice(_THINGS)}
        problem = rng.choice(questions[operator]).format(a=a, b=b, **words)
    for opening in dict.fromkeys(rng.sample(_OPENINGS, 2)):
        notation, kind = rng.choice(NOTATIONS), rng.choice(kinds)
        if wrong := mistakes.draw(right, kind, right.operands, rng):
            for one in (right, wrong):
                step = opening.format(notation.equation(one))
                yield {"problem": problem, "steps": [step], "labels": [one is right], "kind": kind}
