import json
import subprocess
import sys

import pytest

from stepgrade import Trace, load_verifier
from stepgrade.training import train
from stepgrade.verifiers.options import VerifierOptions
from stepgrade.verifiers.starter import load_starter
from stepgrade.verifiers.starter.loading import FOLDER
from tests.support.models import save_tiny_lm
from tests.support.resources import REPOSITORY, shared_data
from tests.support.training import FAST, task

RECIPE = REPOSITORY / "recipes" / "starter"


def test_a_packaged_adapter_scores_as_its_checkpoint_does(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(RECIPE)
    from package import package

    base = save_tiny_lm(tmp_path / "base", num_hidden_layers=3)
    options = FAST | {"tune": "lora", "layers": 2, "top_layers": 1, "false_alarm_rate": 0.1}
    train(task(20), base, tmp_path / "trained", **options)
    package(tmp_path / "trained", tmp_path)
    monkeypatch.setitem(sys.modules, "peft", None)  # as on a plain install
    packaged = load_starter(VerifierOptions(), folder=tmp_path)
    trained = load_verifier(tmp_path / "trained")
    assert packaged.threshold == trained.threshold != 0.5
    rows = task(4, seed=1)
    for ours, theirs in zip(packaged.score(rows), trained.score(rows), strict=True):
        assert ours.scores == pytest.approx(theirs.scores, abs=1e-5)


def test_it_fits_in_the_package():
    assert 0 < sum(file.stat().st_size for file in FOLDER.glob("*.safetensors")) < 15e6


def test_it_prefers_the_operation_that_was_asked_for(small_model):
    cases = [
        ("What is 2 × 2?", "2 × 2 = 4", "2 + 2 = 4"),
        ("What is 14 + 7?", "14 + 7 = 21", "14 - 7 = 7"),
        ("Zoe has 18 stamps and loses 5. How many are left?", "18 - 5 = 13", "18 + 5 = 23"),
    ]
    rows = [Trace(problem=problem, steps=[step]) for problem, *steps in cases for step in steps]
    graded = load_verifier("starter").score(rows)
    for right, wrong in zip(graded[::2], graded[1::2], strict=True):
        assert right.score > wrong.score, right.problem


def test_the_recipe_trains_on_no_evaluation_problem(tmp_path):
    from stepgrade.files import read_traces
    from stepgrade.training.examples import problem_key

    data = shared_data("processbench").parent
    subprocess.run([sys.executable, RECIPE / "prepare.py", tmp_path, "--data", data], check=True)
    tests = [*data.glob("processbench/*.json"), data / "prm800k/phase1_test.jsonl.gz"]
    rows = {
        part: [json.loads(line) for line in (tmp_path / f"{part}.jsonl").read_text().splitlines()]
        for part in ("train", "validation")
    }
    training, validation = ({problem_key(row["problem"]) for row in rows[part]} for part in rows)
    assert not training & validation
    assert not (training | validation) & {problem_key(row.problem) for row in read_traces(tests)}

    # Sound drills have right arithmetic. A few worked solutions have slips, which the card counts.
    exact = load_verifier("exact")
    synthetic = [row for row in rows["train"] if "kind" in row]
    sound = exact.score(Trace(**row) for row in synthetic if all(row["labels"]))
    rejected = {row.problem: row.source for row in sound if row.first_error is not None}
    assert len(sound) > 3000
    assert set(rejected.values()) <= {"gsm8k-synthetic"}
    assert len(rejected) <= 11

    # A twin with a wrong method must add no slip of its own.
    methods = ("operator", "quantity", "misread", "order", "dropped", "extra")
    graded = exact.score(
        Trace(problem=row["problem"], steps=row["steps"][-1:])
        for row in synthetic[::7]
        if row["kind"] in methods
        and row["problem"] not in rejected
        and not {"<", ">"} & set(row["steps"][-1])  # its result may upset a later comparison
    )
    assert [row.steps for row in graded if row.first_error is not None] == []
    assert sum(row.checked[0] for row in graded) > 0.8 * len(graded)
