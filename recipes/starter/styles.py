"""The ways in which a solution is laid out. No label may depend on one, so all get all."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]

_NUMBER = r"\$?\d+(?:,\d{3})*(?:\.\d+)?%?"
_TERM = rf"\(?{_NUMBER}\)?(?: [a-wyz][a-z/]+){{0,2}}"
_EQUATION = re.compile(
    rf"(?<![\w.,)])({_TERM}(?: ?[-–+*x×/] ?{_TERM})+ ?= ?{_NUMBER})((?: [a-z]+){{0,2}}\.?$)?"
)
_FRAMES = (r" \({}\)", r" \( {} \)", " ${}$", ":\n\\[ {} \\]", ":\n\\[\n{}\n\\]")
_NUMBERINGS = ("", "", "", "Step {}: ", "{}. ", "**Step {}:** ", "### Step {}\n", "## Step {}: ")
_FIRST = ("First, ", "To begin, ", "Let's start with what we know. ", "")
_NEXT = ("Next, ", "Then, ", "Now, ", "So ", "Now we can go on to the next quantity. ", "", "")
_OPENINGS = (
    "Let's solve this step by step.",
    "To solve this problem, we need to break it down into steps.",
    "Let's work through the problem one part at a time.",
    "To find out {}, we need to follow these steps:",
    "To determine {}, let's go through the information step by step.",
    "We need to work out {}.",
)
_RECAPS = ("We know that:", "Here is what we are given:", "First, list the facts:", "**Given:**")
ENDINGS = (
    "The answer is {}.",
    "So the answer is {}.",
    "Therefore, the answer is **{}**.",
    r"Therefore, the final answer is \(\boxed{{{}}}\).",
    r"The final answer is $\boxed{{{}}}$.",
    "#### {}",
)


def sentences(problem: str) -> list[str]:
    return re.split(r"(?<=[a-z\d][.?!])\s+(?=[A-Z])", problem.strip())


@dataclass(frozen=True)
class Style:
    """Versions of a solution in one style share their steps up to where their lines differ."""

    preamble: tuple[str, ...] = ()  # sound steps that only announce or restate
    group_sizes: tuple[int, ...] = (1,)
    leads: tuple[str, ...] = ("",)
    numbering: str = ""
    between_lines: str = "\n"
    frame: str = ""

    @classmethod
    def draw(cls, problem: str, rng: random.Random) -> "Style":
        if rng.random() < 0.2:
            return cls(numbering=rng.choice(_NUMBERINGS))
        *facts, question = sentences(problem)
        asked = re.search(r"\b(how|what)\b[^?]*", question, re.IGNORECASE)
        preamble = []
        if rng.random() < 0.6:
            wanted = asked[0][0].lower() + asked[0][1:] if asked else "the answer"
            preamble.append(rng.choice(_OPENINGS).format(wanted))
        if facts and rng.random() < 0.15:
            preamble.append("\n- ".join([rng.choice(_RECAPS), *facts]))
        sizes = rng.choice([(1,), (1, 1, 2), (1, 2, 2, 3)])
        leads = (rng.choice(_FIRST), *rng.choices(_NEXT, k=20))
        return cls(
            preamble=tuple(preamble),
            group_sizes=tuple(rng.choices(sizes, k=20)),
            leads=leads if rng.random() < 0.5 else ("",),
            numbering=rng.choice(_NUMBERINGS),
            between_lines=rng.choice([" ", "\n", "\n- ", "\n   - "]),
            frame=rng.choice(_FRAMES) if rng.random() < 0.55 else "",
        )

    def row(self, problem: str, lines: Sequence[str], first_error: int | None) -> Row:
        """Labelled up to the step that holds the first wrong line."""
        steps, start = list(self.preamble), 0
        while start < len(lines) and (first_error is None or start <= first_error):
            count = len(steps) - len(self.preamble)
            end = start + self.group_sizes[count % len(self.group_sizes)]
            text = self.between_lines.join(map(self._typeset, lines[start:end]))
            lead = self.leads[count % len(self.leads)]
            if lead.endswith((", ", "So ")):
                fits = re.match(r"(The|There|He|She|They|We|It|Each|If|Since|In|To|Find)\b", text)
                lead, text = (lead, text[0].lower() + text[1:]) if fits else ("", text)
            steps.append(self.numbering.format(count + 1) + lead + text)
            start = end
        labels = [True] * (len(steps) - 1) + [first_error is None]
        return {"problem": problem, "steps": steps, "labels": labels}

    def _typeset(self, line: str) -> str:
        if not self.frame or not (found := _EQUATION.search(line)):
            return line
        maths = found[1] + (found[2] or "").rstrip(".")
        maths = re.sub(r"(?<![a-z])x(?![a-z])|[*×]", "*", maths)
        maths = re.sub(r" ?([-–+*=]|(?<![a-z])/) ?", r" \1 ", maths)
        maths = re.sub(r"(?: [a-z][a-z/]*)+", r"\\text{\g<0>}", maths)
        maths = re.sub(r"[$%]", r"\\\g<0>", maths).replace("*", r"\times")
        if "\n" in self.frame and (simple := re.match(r"([\d.]+) / ([\d.]+)( =.*)", maths)):
            maths = rf"\frac{{{simple[1]}}}{{{simple[2]}}}{simple[3]}"
        before = line[: found.start()].rstrip(": " if "\n" in self.frame else " ")
        return (before + self.frame.format(maths) + line[found.end() :]).lstrip(":\n ")
