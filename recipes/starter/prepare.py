"""Write the starter's training and validation files from the public data."""

import argparse
import gzip
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from calculations import Mistakes
from drills import drill
from styles import Row, Style
from synthetic import misplaced, reference_lines, word_problem

from stepgrade.seeds import derive_seed

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
NEVER_TRAINED_ON = (
    "processbench/gsm8k.json",
    "processbench/math.json",
    "prm800k/phase1_test.jsonl.gz",
    "math/math500.jsonl",
    "pools/gsm8k-100x32.jsonl.gz",
    "pools/gsm8k-250x32.scored.jsonl.gz",
)
VALIDATION_PROBLEMS = {"prm800k": 90, "mr-gsm8k": 180}
RAGGED_SHARE = 0.3
# What an hour and a half of two cores affords.
WORKED_PROBLEMS = 1500
DRILLS = 900
MAX_ALTERNATIVES = 4
USUAL_DEPTH = 24
DEEP_SHARE = 0.2
MAX_STEP_CHARACTERS = 350


def read(path: Path) -> list[Row]:
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def key(problem: str) -> str:
    """Blind to spacing, punctuation and operators, so that near copies count as one problem."""
    return re.sub(r"\W", "", problem).casefold()


def split(name: str, rows: Iterable[Row], excluded: set[str]) -> tuple[list[Row], list[Row]]:
    """Training and validation rows, split by problem before any twin is made."""
    groups = defaultdict(list)
    for row in rows:
        groups[key(row["problem"])].append(row)
    problems = sorted(groups.keys() - excluded, key=lambda one: derive_seed("starter", one))
    parts = problems[VALIDATION_PROBLEMS[name] :], problems[: VALIDATION_PROBLEMS[name]]
    training, validation = ([row for one in part for row in groups[one]] for part in parts)
    return training, validation


def pruned(rated: list[Row], rng: random.Random) -> Iterator[Row]:
    """Every problem, with fewer alternatives for each step. Only some trees keep their depth."""
    paths = [(row["problem"], *row["steps"]) for row in rated]
    continued = {path[:end] for path in paths for end in range(2, len(path))}
    is_deep = {problem: rng.random() < DEEP_SHARE for problem in sorted({p[0] for p in paths})}
    alternatives: Counter[tuple[str, ...]] = Counter()
    for row, path in rng.sample(list(zip(rated, paths, strict=True)), len(rated)):
        is_too_deep = len(row["steps"]) > USUAL_DEPTH and not is_deep[row["problem"]]
        if is_too_deep or len(path[-1]) > MAX_STEP_CHARACTERS:
            continue
        alternatives[path[:-1]] += path not in continued
        if path in continued or alternatives[path[:-1]] <= MAX_ALTERNATIVES:
            yield row


def mr_gsm8k(data: Path) -> Iterator[Row]:
    for record in read(data / "step-labels/mr-gsm8k.jsonl.gz"):
        lines = [re.sub(r"<<[^>]*>>|^Step \d+:\s*", "", step) for step in record["steps"]]
        first_error = record["label"] if record["label"] >= 0 else None
        yield {"problem": record["problem"], "lines": lines, "first_error": first_error}


def restyled(solutions: Iterable[Row], rng: random.Random) -> Iterator[Row]:
    """People's labels on models' solutions, each in a style of its own."""
    for one in solutions:
        style = Style.draw(one["problem"], rng)
        yield style.row(one["problem"], one["lines"], one["first_error"])


def twins(solutions: Iterable[Row], rng: random.Random) -> Iterator[Row]:
    mistakes, previous = Mistakes(RAGGED_SHARE), None
    for one in solutions:
        if one["first_error"] is None:
            sound, *wrong = word_problem(one["problem"], one["lines"], mistakes, rng)
            yield from [sound, *wrong]
            if previous and rng.random() < 0.1:
                yield misplaced(sound["problem"], previous)
            previous = sound


def drills(count: int, rng: random.Random) -> Iterator[Row]:
    mistakes = Mistakes()
    return (row for _ in range(count) for row in drill(mistakes, rng))


def write(path: Path, sources: dict[str, Iterable[Row]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for source, given in sources.items():
            rows = [{**row, "source": source} for row in given]
            labels = [label for row in rows for label in row["labels"] if label is not None]
            wrong = sum(label in (False, "negative") for label in labels)
            problems = len({row["problem"] for row in rows})
            print(
                f"{path.stem}, {source}: {problems} problems, {len(labels)} labels, {wrong} wrong"
            )
            file.writelines(json.dumps(row) + "\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="folder for train.jsonl and validation.jsonl")
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    data, rng = arguments.data, random.Random(0)
    excluded = {key(row["problem"]) for name in NEVER_TRAINED_ON for row in read(data / name)}
    rated, rated_held = split("prm800k", read(data / "prm800k/phase1_train.jsonl.gz"), excluded)
    school, school_held = split("mr-gsm8k", mr_gsm8k(data), excluded)
    worked = [
        {"problem": record["question"], "lines": reference_lines(record), "first_error": None}
        for record in read(data / "gsm8k/train.jsonl.gz")
        if key(record["question"]) not in excluded
    ]
    training = {
        "prm800k": pruned(rated, rng),
        # The faulty solutions are few, and the only real mistakes at school level.
        "mr-gsm8k": restyled(
            school + [one for one in school if one["first_error"] is not None], rng
        ),
        "gsm8k-synthetic": twins(rng.sample(worked, WORKED_PROBLEMS), rng),
        "drill-synthetic": drills(DRILLS, rng),
    }
    validation = {"prm800k": rated_held, "mr-gsm8k": restyled(school_held, rng)}
    arguments.output.mkdir(parents=True, exist_ok=True)
    write(arguments.output / "train.jsonl", training)
    write(arguments.output / "validation.jsonl", validation)


if __name__ == "__main__":
    main()
