"""Scoring on the engine against plain transformers in padded batches, side by side.

    python benchmarks/scoring.py
    python benchmarks/scoring.py --shape 7b --device cuda --precision bfloat16

Both sides tokenise inside the timed part.
"""

import argparse
import itertools
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch
from shapes import SHAPES, SMALL_MODEL, save_prm
from transformers import AutoModelForTokenClassification, AutoTokenizer

import stepgrade
from stepgrade.engine import pack_tree
from stepgrade.engine.quiet import quiet_transformers
from stepgrade.files import read_traces
from stepgrade.trace import Trace, group_pools

BATCH = 8

Calls = list[list[Trace]]


class Plain:
    """The usual script: pad, run every solution from its start, read the separators."""

    def __init__(self, folder: Path, device: str, precision: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForTokenClassification.from_pretrained(folder, dtype=precision)
        self.model.to(device).eval()

    def encode(self, trace: Trace) -> tuple[list[int], list[int]]:
        def ids_of(text: str) -> list[int]:
            return self.tokenizer.encode(text, add_special_tokens=False)

        ids, positions = [self.tokenizer.bos_token_id, *ids_of(trace.problem)], []
        for step in trace.steps:
            ids += ids_of(step) + ids_of("\n")
            positions.append(len(ids) - 1)
        return ids, positions

    def batches(self, rows: list[list[int]], by_length: bool) -> list[list[int]]:
        order = sorted(range(len(rows)), key=lambda i: len(rows[i]) if by_length else i)
        return [order[start : start + BATCH] for start in range(0, len(order), BATCH)]

    def padded_tokens(self, traces: list[Trace]) -> int:
        rows = [self.encode(trace)[0] for trace in traces]
        return sum(
            len(some) * max(len(rows[i]) for i in some) for some in self.batches(rows, False)
        )

    @torch.inference_mode()
    def score(self, traces: list[Trace], by_length: bool = False) -> list[list[float]]:
        rows, positions = zip(*map(self.encode, traces), strict=True)
        scores = {}
        for some in self.batches(list(rows), by_length):
            inputs = {"input_ids": [rows[i] for i in some]}
            padded = self.tokenizer.pad(inputs, padding_side="right", return_tensors="pt")
            logits = self.model(**padded.to(self.model.device), use_cache=False).logits
            for i, row in zip(some, logits.float().softmax(-1), strict=True):
                scores[i] = row[positions[i], 1].tolist()
        return [scores[i] for i in range(len(rows))]


@dataclass
class Tally:
    seconds: float = 0.0
    scores: list[float] = field(default_factory=list)


def compare(
    title: str, calls: Calls, plain: Plain, verifiers: dict[str, stepgrade.Verifier]
) -> None:
    """The contenders take turns call by call, so that a busy moment hits them all."""
    contenders = {"padded": plain.score}
    if any(len(call) > BATCH for call in calls):
        contenders["sorted"] = lambda call: plain.score(call, by_length=True)
    for name, verifier in verifiers.items():
        verifier.scorer.engine.clear()
        contenders[name] = lambda call, one=verifier: [grade.scores for grade in one.grade(call)]
    tallies = {name: Tally() for name in contenders}
    for call in calls:
        for name, contender in contenders.items():
            start = time.perf_counter()
            scores = contender(call)
            tallies[name].seconds += time.perf_counter() - start
            tallies[name].scores += itertools.chain.from_iterable(scores)

    padded_tokens = sum(map(plain.padded_tokens, calls))
    tree_tokens = len(pack_tree([plain.encode(trace)[0] for call in calls for trace in call]))
    padded, by_length = tallies["padded"], tallies.get("sorted", tallies["padded"])
    print(
        f"{title}: {padded_tokens} padded tokens in {padded.seconds:.1f} s, {tree_tokens} as a tree"
    )
    for name in verifiers:
        ours = tallies[name]
        drift = (torch.tensor(ours.scores) - torch.tensor(padded.scores)).abs()
        print(
            f"  {name}: {padded.seconds / ours.seconds:.2f}x "
            f"(token ratio {padded_tokens / tree_tokens:.2f}), "
            f"{by_length.seconds / ours.seconds:.2f}x against length-sorted batches, "
            f"scores differ by {drift.mean():.1e} on average and {drift.max():.1e} at most",
            flush=True,
        )
        if name == "float32" and drift.max() > 1e-4:
            raise SystemExit("The scores differ by more than 1e-4.")


def beam_calls(pool: list[Trace], rounds: int = 8, width: int = 8, survivors: int = 2) -> Calls:
    """Each round extends the survivors with real steps of the pool, all different."""
    steps = iter(dict.fromkeys(step for trace in pool for step in trace.steps))
    kept: list[list[str]] = [[]] * survivors
    calls = []
    for _ in range(rounds):
        paths = [[*kept[index % survivors], next(steps)] for index in range(width)]
        calls.append([Trace(problem=pool[0].problem, steps=path) for path in paths])
        kept = paths[:survivors]
    return calls


def watch_memory(folder: Path, device: str, pools: Calls, cache_mb: int = 128) -> None:
    verifier = stepgrade.load_verifier(folder, device=device, cache_mb=cache_mb)
    for count, pool in enumerate(pools, 1):
        verifier.grade(pool[:2])
        if count in (len(pools) // 10, len(pools) // 2, len(pools)):
            print(
                f"memory after {count} problems: cache "
                f"{verifier.scorer.engine.cache.nbytes / 2**20:.0f} of {cache_mb} MB, "
                f"process {psutil.Process().memory_info().rss / 2**20:.0f} MB"
            )


def main() -> None:
    works = ["pools", "beam", "unrelated", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--shape", choices=["135m", *SHAPES], default="135m")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--pools", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    options = parser.parse_args()
    pools = group_pools(read_traces(options.data / "pools" / "gsm8k-100x32.jsonl.gz"))

    with tempfile.TemporaryDirectory() as name, quiet_transformers():
        device, chosen = options.device, options.precision
        folder = save_prm(options.shape.replace("135m", SMALL_MODEL), Path(name), device)
        if "memory" in options.only:
            watch_memory(folder, device, pools[: 10 * options.pools])
        plain = Plain(folder, device, chosen)
        verifiers = {
            precision: stepgrade.load_verifier(folder, device=device, precision=precision)
            for precision in ([chosen, "int8"] if device == "cpu" else [chosen])
        }
        for warm_up in [plain.score, *(verifier.grade for verifier in verifiers.values())]:
            warm_up(pools[-1][:2])
        alike = {chosen: verifiers[chosen]}
        if "pools" in options.only:
            compare("pools of 32", pools[: options.pools], plain, verifiers)
        if "beam" in options.only:
            compare("beam", beam_calls(pools[0]), plain, alike)
        if "unrelated" in options.only:
            compare("unrelated", [[pool[0] for pool in pools[:24]]], plain, alike)


if __name__ == "__main__":
    main()
