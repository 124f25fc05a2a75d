"""Measure the starter for its card. Nothing measured here may be used to choose anything."""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from calculations import Mistakes
from drills import drill
from prepare import DATA, read
from sklearn.metrics import roc_auc_score
from synthetic import reference_lines, word_problem

from stepgrade import Trace, Verifier, load_verifier
from stepgrade.evaluation import audit, evaluate_steps
from stepgrade.files import read_traces, write_traces
from stepgrade.trace import first_true, label_value

# Wordings that training never saw.
NEW_QUESTIONS = {
    "+": ("Increase {a} by {b}.", "A bus carries {a} people, and {b} get on. How many ride now?"),
    "-": ("Take {b} away from {a}.", "Of {a} birds on a wire, {b} fly off. How many stay?"),
    "*": ("What do {a} groups of {b} make?", "A hall has {a} rows of {b} seats. Count the seats."),
    "/": ("How often does {b} go into {a}?", "Split {a} pupils into {b} teams. How big is a team?"),
}
NEW_SYMBOLIC = ("Work out {} for me.", "Which number equals {}?")


def scored(name: str, rows: Sequence[Trace], verifier: Verifier, folder: Path) -> list[Trace]:
    """Kept in a file, since scoring takes minutes."""
    path = folder / f"{name}.jsonl"
    if not path.exists():
        write_traces(verifier.score(rows), path)
    return list(read_traces([path]))


def combine(learned: Trace, proved: Trace) -> Trace:
    """What `-v starter -v exact` gives, without running the starter again."""
    if not (learned.scores and proved.scores):
        return learned
    both = learned.updated(scores=list(map(min, learned.scores, proved.scores)))
    return both.updated(first_error=first_true(both.step_flags()))


def matched_auc(rows: Sequence[Trace]) -> float:
    """Over pairs of a sound and a wrong step with one position and one band of length."""
    cells = defaultdict(list)
    for row in rows:
        for index, label in enumerate(row.labels or []):
            if label is not None and row.scores:
                cell = index, len(row.steps[index]) // 20
                cells[cell].append((label_value(label), row.scores[index]))
    won = pairs = 0.0
    for steps in cells.values():
        labels, scores = zip(*steps, strict=True)
        if count := sum(labels) * (len(labels) - sum(labels)):
            won, pairs = won + count * roc_auc_score(labels, scores), pairs + count
    return won / pairs


def report(name: str, rows: Sequence[Trace]) -> None:
    found = evaluate_steps(rows)
    flags = defaultdict(list)
    for row in rows:
        for label, flag in zip(row.labels or [], row.step_flags(), strict=False):
            flags[label_value(label)].append(flag)
    caught, alarms = (sum(flags[value]) / len(flags[value]) for value in (0, 1))
    low, high = found.intervals["step_auc"]
    print(
        f"| {name} | {len(flags[0]) + len(flags[1]):,} | {found.step_auc:.3f} ({low:.3f} to "
        f"{high:.3f}) | {found.baselines['position_and_length'].step_auc:.3f} | "
        f"{matched_auc(rows):.3f} | {caught:.1%} | {alarms:.1%} |",
        flush=True,
    )


def step_sets(
    data: Path, processbench: dict[str, list[Trace]]
) -> Iterator[tuple[str, list[Trace]]]:
    yield "PRM800K phase1_test", list(read_traces([data / "prm800k/phase1_test.jsonl.gz"]))
    yield from processbench.items()
    rng, mistakes = random.Random(1), Mistakes()
    for name, asked in {
        "in symbols": (None, NEW_SYMBOLIC),
        "in words": (NEW_QUESTIONS, ()),
    }.items():
        twins = (row for _ in range(120) for row in drill(mistakes, rng, *asked, ["operator"]))
        yield f"Wrong operation, asked {name}", [Trace(**row) for row in twins]
    trained = {row["problem"] for row in read(data / "step-labels/mr-gsm8k.jsonl.gz")}
    unseen = [row for row in read(data / "gsm8k/test.jsonl") if row["question"] not in trained]
    swapped = []
    for one in unseen[:200]:
        lines = reference_lines(one)
        sound, *twins = word_problem(one["question"], lines, mistakes, rng, ["operator"])
        for twin in twins:
            # Only the step that has a twin is labelled, so that position and length say nothing.
            labels = [*twin["labels"][:-1], True]
            right = {**twin, "steps": sound["steps"][: len(labels)], "labels": labels}
            swapped += [Trace(**right), Trace(**twin)]
    yield "Wrong operation in GSM8K test solutions", swapped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="folder for the scored rows")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--gsm8k", type=int, default=400, help="ProcessBench solutions to sample")
    parser.add_argument("--math", type=int, default=1000, help="ProcessBench solutions to sample")
    parser.add_argument("--audit", type=int, default=200, help="solutions for each probe")
    arguments = parser.parse_args()
    data, folder = arguments.data, arguments.output
    folder.mkdir(parents=True, exist_ok=True)
    exact, starter = load_verifier("exact"), load_verifier("starter")
    processbench = {}
    for split in ("gsm8k", "math"):
        rows = list(read_traces([data / f"processbench/{split}.json"]))
        size = getattr(arguments, split)
        processbench[f"ProcessBench {split}, {size} solutions"] = random.Random(0).sample(
            rows, size
        )
    print("| Data | Steps | Step AUC (95%) | Blind | Matched | Wrong flagged | Sound flagged |")
    for name, rows in step_sets(data, processbench):
        report(name, scored(name, rows, starter, folder))

    print("\n| Data | Verifier | F1 | Errors found | Sound accepted | F1 by position alone |")
    for name, rows in processbench.items():
        learned, proved = scored(name, rows, starter, folder), exact.score(rows)
        combined = [combine(one, other) for one, other in zip(learned, proved, strict=True)]
        for verifier, graded in {"starter": learned, "exact": proved, "both": combined}.items():
            found = evaluate_steps(graded, resamples=0)
            rates = found.f1, found.error_accuracy, found.correct_accuracy
            cells = [f"{100 * rate:.1f}" for rate in (*rates, found.baselines["position"].f1)]
            print(f"| {name} | {verifier} | {' | '.join(cells)} |", flush=True)

    steps = ["2 × 2 = 4", "2 + 2 = 4"]
    graded = starter.score(Trace(problem="What is 2 × 2?", steps=[step]) for step in steps)
    print(f"\nWhat is 2 × 2? {[(row.steps[0], row.score) for row in graded]}")
    print("\n| Probe | Success means | Rate (95%) |")
    for probe in audit(next(iter(processbench.values())), starter, limit=arguments.audit):
        print(f"| {probe.probe} | {probe.success_means} | {probe.success_rate} {probe.interval} |")


if __name__ == "__main__":
    main()
