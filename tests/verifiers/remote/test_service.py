"""`-v URL` where the server is another stepgrade."""

import pytest

from stepgrade import Trace, load_verifier
from stepgrade.errors import ServerError
from stepgrade.runs import is_temporary
from stepgrade.verifiers import CombinedVerifier
from tests.support.servers import Status
from tests.support.verifiers import RuleVerifier

TRACES = [Trace(problem="p", steps=["0.9", str(number / 40)]) for number in range(40)]


def service(verifier, most=100):
    def score(body):
        if len(body["traces"]) > most:
            raise Status(413, "too many traces")
        rows = verifier.score(map(Trace.from_record, body["traces"]))
        return {"traces": [row.to_record() for row in rows]}

    health = {"service": "stepgrade", "scored_by": verifier.scored_by.model_dump()}
    return {"/health": lambda _: health, "/v1/score": score}


def verdicts(verifier):
    return [(row.scores, row.first_error, row.step_flags()) for row in verifier.score(TRACES)]


@pytest.mark.parametrize(
    "verifier",
    [
        RuleVerifier(float, threshold=0.3),
        CombinedVerifier(
            [
                RuleVerifier(float, threshold=0.2),
                RuleVerifier(lambda s: 1 - float(s), threshold=0.05),
            ]
        ),
    ],
)
def test_rows_are_graded_as_the_server_grades_them_within_its_limits(serve, verifier):
    assert verdicts(load_verifier(serve(service(verifier, most=5)).url)) == verdicts(verifier)


def test_the_users_threshold_wins(serve):
    remote = load_verifier(serve(service(RuleVerifier(float))).url, threshold=0.95)
    assert {row.first_error for row in remote.score(TRACES)} == {0}


def test_its_key_is_sent_only_once_the_server_is_known(serve, monkeypatch):
    server = serve(service(RuleVerifier(float)), key="secret")
    with pytest.raises(ServerError, match="STEPGRADE_API_KEY"):
        load_verifier(server.url).score(TRACES[:1])
    monkeypatch.setenv("STEPGRADE_API_KEY", "secret")
    server.requests.clear()
    assert load_verifier(server.url).score(TRACES[:1])[0].error is None
    assert [key for *_, key in server.requests] == [None, "Bearer secret"]


def test_one_key_is_not_shared_between_two_servers(serve, cli, jsonl, monkeypatch):
    locked, other = (serve(service(RuleVerifier(float)), key) for key in ("secret", None))
    command = ["score", jsonl([TRACES[0].to_record()]), "-v", locked.url, "-v", other.url]
    monkeypatch.setenv("STEPGRADE_API_KEY", "secret")
    own = f"STEPGRADE_API_KEY_127_0_0_1_{locked.port}"
    assert own in cli(*command).stderr
    monkeypatch.delenv("STEPGRADE_API_KEY")
    monkeypatch.setenv(own, "secret")
    assert cli(*command).status == 0
    assert {key for *_, key in other.requests} == {None}


def test_a_reply_with_rows_missing_gives_no_scores(serve):
    server = serve({**service(RuleVerifier(float)), "/v1/score": lambda _: {"traces": []}})
    assert all(is_temporary(row.error) for row in load_verifier(server.url).score(TRACES[:2]))


@pytest.mark.parametrize("told", [{}, {"scored_by": {"verifiers": []}}])
def test_a_service_that_names_no_verifier_is_refused(serve, told):
    with pytest.raises(ServerError, match="which verifiers"):
        load_verifier(serve({"/health": lambda _: {"service": "stepgrade", **told}}).url)
