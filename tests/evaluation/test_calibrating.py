import json
import math
from itertools import pairwise

import numpy as np
import pytest

from stepgrade.errors import InputError, UsageError
from stepgrade.evaluation import calibrate, evaluate_steps
from stepgrade.trace import Trace
from stepgrade.verifiers import CombinedVerifier
from stepgrade.verifiers.calibration import Calibration, apply_calibrations
from stepgrade.verifiers.saved import calibrate_saved
from stepgrade.verifiers.thresholds import choose_threshold
from tests.support.evaluation import row, simulated, traces
from tests.support.resources import REPOSITORY
from tests.support.verifiers import RuleVerifier

STORED = REPOSITORY / "tests" / "stored" / "calibration-v1.json"


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("stepgrade.evaluation.calibrating.RESAMPLES", 20)


def scored_by(name):
    return {"scored_by": {"verifiers": [{"name": name}]}}


def saved(tmp_path, name="rule", **changes):
    path = tmp_path / "calibration.json"
    knots = [[0, 0.1], [0.5, 0.2], [1, 0.9]]
    content = Calibration(verifier=name, threshold=0.3, knots=knots).model_dump()
    path.write_text(json.dumps({**content, **changes}))
    return path


@pytest.mark.parametrize(
    "distort",
    [lambda p: p**0.1, lambda p: 0.499 + p / 500, lambda p: p**8],
    ids=["overconfident", "huddled at one half", "timid"],
)
def test_calibration_mends_the_error_on_held_out_problems(distort):
    calibration = calibrate(traces(simulated(1500, distort)))
    report = calibration.held_out
    assert (report.problems, report.fitted_problems) == (450, 1050)
    assert report.after.ece < 0.05 < 0.12 < report.before.ece
    assert calibration(distort(0.6)) == pytest.approx(0.6, abs=0.12)


@pytest.mark.parametrize("distort", [lambda p: p, lambda p: 1 - p, round, lambda p: 0.7])
def test_the_map_keeps_the_ranking(distort):
    calibration = calibrate(traces(simulated(200, distort)))
    scores = [0, 1e-300, 1e-20, 1e-19, *np.linspace(0.001, 0.999, 300), 1 - 1e-7, 1 - 1e-12, 1]
    mapped = [calibration(score) for score in scores]
    assert all(0 < low < high < 1 for low, high in pairwise(mapped))


def test_held_out_labels_take_no_part_in_the_fit():
    records = simulated(60)
    calibration = calibrate(traces(records))

    def moves_the_fit(at):
        changed = {**records[at], "labels": [False] * len(records[at]["steps"])}
        refit = calibrate(traces([*records[:at], changed, *records[at + 1 :]]))
        return (refit.knots, refit.threshold) != (calibration.knots, calibration.threshold)

    sound = [at for at, record in enumerate(records) if all(record["labels"])][:12]
    assert {moves_the_fit(at) for at in sound} == {True, False}


def test_unchecked_steps_are_not_fitted():
    records = [
        row([0.2, 0.8, 1.0], [0, None, 2][at % 3], f"p{at}", checked=[True, True, False])
        for at in range(30)
    ]
    assert [x for x, _ in calibrate(traces(records)).knots][-2:] == [0.8, 1.0]
    assert calibrate(traces(records))(1.0) > 0.9


def test_an_outcome_model_is_fitted_to_final_answers():
    records = [
        {"problem": f"p{at}", "steps": ["a", "b"], "score": 0.9 + at / 1000, "correct": at >= 50}
        for at in range(100)
    ]
    calibration = calibrate(traces(records))
    assert calibration(0.91) < calibration.threshold < calibration(0.99)
    assert calibration.held_out.after.ece < calibration.held_out.before.ece


def test_the_best_threshold_is_the_best_of_all():
    rows = traces(simulated(40, lambda chance: round(chance, 2)))

    def f1(threshold):
        return evaluate_steps(rows, threshold=threshold, resamples=0).f1

    assert f1(choose_threshold(rows)) == max(map(f1, np.arange(0.005, 1, 0.01)))


@pytest.mark.parametrize(("rate", "alarms"), [(0, 0), (0.05, 1), (0.12, 2), (0.5, 10)])
def test_a_false_alarm_rate_gives_the_highest_threshold_within_it(rate, alarms):
    minima = [0.3 + at / 40 for at in range(20)]
    rows = traces([row([1.0, least]) for least in minima])
    threshold = choose_threshold(rows, false_alarm_rate=rate)
    assert sum(least < threshold for least in minima) == alarms


def test_a_threshold_parts_neighbouring_floats():
    above = math.nextafter(0.5, 1)
    assert 0.5 < choose_threshold(traces([row([0.5], 0), row([above])])) <= above


def test_rated_steps_choose_a_threshold_one_by_one():
    rated = [(0.6, "negative"), (0.7, "negative"), (0.9, "neutral")]
    records = [{**row([0.1, score]), "labels": [None, label]} for score, label in rated]
    assert choose_threshold(traces(records)) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("records", "settings", "words"),
    [
        ([row([0.5], None, f"p{at}") for at in range(5)], {}, "labelled wrong"),
        ([row([0.5], 0), row([0.5])], {}, "one problem"),
        ([{**row([0.5]), "labels": None}], {}, "step 'labels'"),
        ([{**row([0.5]), "scores": None}], {}, "with -v"),
        ([row([0.5], **scored_by("a")), row([0.5], **scored_by("b"))], {}, "one verifier"),
        (simulated(9), {"false_alarm_rate": 5}, "a fraction"),
        (simulated(9), {"held_out": 1}, "between 0 and 1"),
        (simulated(9), {"verifier": CombinedVerifier([RuleVerifier(len)] * 2)}, "one verifier"),
    ],
)
def test_what_cannot_be_fitted_says_why(records, settings, words):
    with pytest.raises((InputError, UsageError), match=words):
        calibrate(traces(records), **settings)


def test_a_file_goes_to_the_verifier_that_it_names(tmp_path):
    other, owner = RuleVerifier(lambda step: 0.5, "other"), RuleVerifier(lambda step: 0.5)
    apply_calibrations([other, owner], [saved(tmp_path)])
    [graded] = owner.score(traces([row([0.0])]))
    assert (graded.scores, graded.first_error) == ([pytest.approx(0.2)], 0)
    assert graded.scored_by.verifiers[0].threshold == 0.3
    assert other.calibration is None
    with pytest.raises(UsageError, match="fitted to rule, not to other"):
        apply_calibrations([other], [saved(tmp_path)])
    with pytest.raises(UsageError, match="has a calibration already"):
        apply_calibrations([owner], [saved(tmp_path)])


def test_any_path_to_a_folder_is_the_same_verifier(tmp_path, monkeypatch):
    (tmp_path / "prm").mkdir()
    monkeypatch.chdir(tmp_path)
    calibration = calibrate(traces({**one, **scored_by("./prm/")} for one in simulated(30)))
    assert calibration.is_for(str(tmp_path / "prm"))
    assert not calibration.is_for(str(tmp_path))


def test_a_file_that_names_no_verifier_serves_only_a_lone_one(tmp_path):
    lone = RuleVerifier(len)
    apply_calibrations([lone], [saved(tmp_path, None)])
    assert lone.threshold == 0.3
    with pytest.raises(UsageError, match="does not name its verifier"):
        apply_calibrations([RuleVerifier(len), RuleVerifier(len)], [saved(tmp_path, None)])


def test_saved_scores_are_calibrated_once(tmp_path):
    rows = calibrate_saved(traces([row([1.0, 0.5], **scored_by("rule"))]), [saved(tmp_path)])
    assert (rows[0].scores, rows[0].first_error) == (pytest.approx([0.9, 0.2]), 1)
    with pytest.raises(InputError, match="calibrated already"):
        calibrate_saved(rows, [saved(tmp_path)])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "not a calibration file"),
        ({"knots": [[0, 0.9], [1, 0.1]]}, "must rise"),
        ({"knots": []}, "must rise"),
        ({"threshold": 7}, "'threshold'"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        Calibration.load(saved(tmp_path, **changes))


def test_the_stored_sample_still_opens():
    calibration = Calibration.load(STORED)
    assert calibration.is_for("exact")
    assert (calibration(0), calibration(1)) == pytest.approx((0.05, 0.9306), abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_only_faulty_solution_of_a_small_file_is_not_held_out(seed):
    rows = [
        Trace(problem=name, steps=["s"], scores=[0.2 if name == "a" else 0.4], labels=[name != "a"])
        for name in "abc"
    ]
    fitted = calibrate(rows, seed=seed)
    assert fitted(0.2) < fitted.threshold < fitted(0.4)
    with pytest.raises(InputError, match="needs all 2 labelled problems"):
        calibrate(rows[:2], seed=seed)


def test_scores_that_are_not_probabilities_are_refused():
    rows = [Trace(problem=str(n), steps=["s"], score=n, correct=n > 3) for n in range(8)]
    with pytest.raises(InputError, match="'score' is 2, and a calibration maps scores from 0 to 1"):
        calibrate(rows)


@pytest.mark.parametrize("fitted_to", ["new", "old", None])
def test_a_calibration_of_other_weights_is_announced(tmp_path, notices, fitted_to):
    source = {"name": "rule"} | ({"revision": fitted_to} if fitted_to else {})
    rows = [{**record, "scored_by": {"verifiers": [source]}} for record in simulated(60)]
    calibrate(traces(rows)).save(tmp_path / "calibration.json")
    verifier = RuleVerifier(len)
    verifier.details["revision"] = "new"
    apply_calibrations([verifier], [tmp_path / "calibration.json"])
    assert any("Calibrate again" in notice for notice in notices) == (fitted_to != "new")
