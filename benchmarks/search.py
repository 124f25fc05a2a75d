"""Search on the engine against the usual loops of transformers' `generate`, side by side.

    python benchmarks/search.py beam
    python benchmarks/search.py best-of-16
    python benchmarks/search.py beam --model 7b --device cuda --precision bfloat16

SmolLM2-135M is the policy, and under a random head the PRM. stepgrade runs first. The usual loop
then does all its own work but is made to draw the same tokens, so both generate exactly as many.
It is spared the duplicates that stepgrade merged, and both sides take one problem at a time.

A beam gains with its depth. This model writes a step on each line and seldom a blank one, so
`--steps paragraph` gives a shallow beam that is mostly plain decoding.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from scoring import Plain
from shapes import MODEL_HELP, SMALL_MODEL, language_model, save_prm
from transformers import AutoModelForCausalLM

import stepgrade
from stepgrade.engine import Generation
from stepgrade.engine.quiet import quiet_transformers
from stepgrade.files import read_traces
from stepgrade.policies import load_policy
from stepgrade.search import solve

TEMPERATURE = 0.8
WORKLOADS = {
    "beam": {"search": "beam", "budget": 8, "width": 4},
    "best-of-16": {"search": "best-of-n", "budget": 16, "rule": "majority"},
}


def spy(owner: Any, method: str, keep: Callable[[Any, Any], None]) -> None:
    """Hand `keep` the first argument and the result of each call."""
    original = getattr(owner, method)

    def watched(first: Any, *rest: Any) -> Any:
        result = original(first, *rest)
        keep(first, result)
        return result

    setattr(owner, method, watched)


def generate_again(model: Any, tokenizer: Any, drawn: list[Generation], *, as_copies: bool) -> None:
    """One call of `generate`, with its own sampling, steered to the tokens that were drawn."""
    prompts = [list(one.prompt.token_ids) for one in drawn[: 1 if as_copies else None]]
    inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    start = inputs["input_ids"].shape[1]
    lengths = torch.tensor([len(one.token_ids) for one in drawn], device=model.device)

    def steer(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        at = ids.shape[1] - start
        wanted = [one.token_ids[min(at, len(one.token_ids) - 1)] for one in drawn]
        logits[range(len(drawn)), wanted] += 1000
        return logits

    output = model.generate(
        **inputs.to(model.device),
        do_sample=True,
        temperature=TEMPERATURE,
        top_k=0,
        num_return_sequences=len(drawn) if as_copies else 1,
        max_new_tokens=int(lengths.max()),
        logits_processor=[steer],
        stopping_criteria=[lambda ids, *_, **__: ids.shape[1] - start >= lengths],
    )
    for row, one in zip(output[:, start:].tolist(), drawn, strict=True):
        assert row[: len(one.token_ids)] == one.token_ids


def timed(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(arguments: argparse.Namespace, folder: Path) -> None:
    is_beam, device = arguments.workload == "beam", arguments.device
    hardware = {"device": device, "precision": arguments.precision}
    name = language_model(arguments.model, folder / "policy", device)
    step_end = {"line": "\n", "paragraph": "\n\n"}[arguments.steps]
    policy = load_policy(name, temperature=TEMPERATURE, step_end=step_end, **hardware)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=arguments.precision).to(device)
    verifier = stepgrade.load_verifier("exact")
    if is_beam:
        prm = save_prm(arguments.model, folder / "prm", device)
        verifier, plain = stepgrade.load_verifier(prm, **hardware), Plain(prm, **hardware)

    rounds: list[list[Generation]] = []
    scorings: list[list[stepgrade.Trace]] = []
    spy(policy.decoder, "generate", lambda _, drawn: rounds.append(drawn))
    spy(verifier, "grade", lambda traces, _: scorings.append(traces))
    options = {**WORKLOADS[arguments.workload], "max_tokens": arguments.max_tokens}

    def usual_generation() -> None:
        for drawn in rounds:
            generate_again(model, policy.tokenizer, drawn, as_copies=not is_beam)

    def run(problem: str, **changes: int) -> tuple[float, float, float]:
        rounds.clear()
        scorings.clear()
        return (
            timed(lambda: solve([problem], policy, verifier, **options | changes)),
            timed(usual_generation),
            timed(lambda: [plain.score(traces) for traces in scorings if is_beam]),
        )

    run("What is 1 + 1?", max_tokens=2)  # warms both sides up
    print("rounds  tokens  on finished rows  stepgrade  generate  re-scoring  ratio")
    ours = theirs = 0.0
    problems = read_traces([arguments.data / "gsm8k" / "test.jsonl"])
    for trace in itertools.islice(problems, arguments.problems):
        own, generating, scoring = run(trace.problem)
        lengths = [[len(one.token_ids) for one in drawn] for drawn in rounds]
        tokens = sum(map(sum, lengths))
        wasted = 1 - tokens / sum(len(some) * max(some) for some in lengths)
        print(
            f"{len(rounds):6} {tokens:7} {wasted:17.0%} {own:8.1f} s {generating:7.1f} s"
            f" {scoring:9.1f} s {(generating + scoring) / own:6.2f}",
            flush=True,
        )
        ours, theirs = ours + own, theirs + generating + scoring
    print(f"{arguments.workload}: {theirs / ours:.2f} times as fast as the usual loop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--model", default=SMALL_MODEL, help=MODEL_HELP)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--problems", type=int, default=2, help="the first of GSM8K's test set")
    parser.add_argument("--steps", choices=["line", "paragraph"], default="line")
    parser.add_argument("--max-tokens", type=int, default=256)
    with tempfile.TemporaryDirectory() as folder, quiet_transformers():
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
