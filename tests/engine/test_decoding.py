import collections

import pytest
import torch
from transformers import AutoModelForCausalLM

from stepgrade.engine import Decoder, Engine, Generation, Prompt, Sampling, VocabularyHead
from stepgrade.engine.sampling import draw_next
from tests.support.models import tiny_config

GREEDY = Sampling(temperature=0)
PROMPTS = [[5, 6, 7, 8], [5, 6, 7, 9, 10, 11], [5, 6], [40, 41, 42]]


def language_model(model_type="llama", **changes):
    torch.manual_seed(0)
    config = tiny_config(model_type, **{**changes, "eos_token_id": None})
    return AutoModelForCausalLM.from_config(config).eval()


def generated(model, ids, count):
    return model.generate(torch.tensor([ids]), max_new_tokens=count)[0, len(ids) :].tolist()


@pytest.mark.parametrize(
    ("model_type", "changes", "rows"),
    [
        ("llama", {}, 4),
        ("llama", {}, 3),
        ("mistral", {"sliding_window": 4}, 2),
        ("mamba", {}, 1),
    ],
)
def test_greedy_output_equals_generate(model_type, changes, rows):
    decoder = Decoder(Engine(language_model(model_type, **changes)))
    prompts = [Prompt(token_ids=ids, max_tokens=40 - 9 * i) for i, ids in enumerate(PROMPTS[:rows])]
    reference = language_model(model_type, **changes)
    for prompt, found in zip(prompts, decoder.generate(prompts, GREEDY), strict=True):
        assert found.token_ids == generated(reference, prompt.token_ids, prompt.max_tokens)
        assert found.ending == "length"


def test_rows_with_a_long_common_prefix_equal_generate():
    common = list(range(3, 303))
    prompts = [
        Prompt(token_ids=common + ids, max_tokens=40 - 9 * i) for i, ids in enumerate(PROMPTS)
    ]
    found = Decoder(Engine(language_model())).generate(prompts, GREEDY)
    for prompt, one in zip(prompts, found, strict=True):
        assert one.token_ids == generated(language_model(), prompt.token_ids, prompt.max_tokens)


def test_finished_rows_leave_and_what_was_generated_stays_cached():
    engine = Engine(language_model())
    decoder = Decoder(engine)
    prompts = [Prompt(token_ids=PROMPTS[0], max_tokens=count, seed=count) for count in (3, 20)]
    _, longer = decoder.generate(prompts, Sampling())
    assert engine.tokens_computed == 4 + 2 + 19
    sequence = PROMPTS[0] + longer.token_ids
    [reading] = engine.hidden_states([sequence], [range(len(sequence))])
    assert reading.computed == 1
    expected = language_model().model(torch.tensor([sequence])).last_hidden_state[0]
    torch.testing.assert_close(reading.hidden, expected, atol=1e-4, rtol=0)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch():
    prompts = [Prompt(token_ids=ids, max_tokens=8, seed=seed) for ids in PROMPTS for seed in (1, 2)]
    together = Decoder(Engine(language_model())).generate(prompts, Sampling())
    apart = Decoder(Engine(language_model(), cache_mb=0.01), max_rows=1).generate(
        prompts, Sampling()
    )
    assert [one.token_ids for one in together] == [one.token_ids for one in apart]
    assert together[0].token_ids != together[1].token_ids


def test_endings():
    decoder = Decoder(Engine(language_model()))
    tokens = generated(language_model(), PROMPTS[0], 3)
    prompt = Prompt(token_ids=PROMPTS[0], max_tokens=9, should_stop=lambda ids: len(ids) == 2)
    [stopped] = decoder.generate([prompt], GREEDY)
    [ended] = decoder.generate([prompt], Sampling(temperature=0, end_tokens=tokens[:1]))
    assert (stopped.token_ids, stopped.ending) == (tokens[:2], "stopped")
    assert (ended.token_ids, ended.ending) == (tokens[:1], "end_token")


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(), [0.1, 0.6, 0.3]),
        (Sampling(temperature=0.5), [1 / 46, 36 / 46, 9 / 46]),
        (Sampling(top_p=0.7), [0, 2 / 3, 1 / 3]),
        (Sampling(top_k=1), [0, 1, 0]),
    ],
)
def test_draws_follow_the_distribution(sampling, expected):
    rows = [Generation(Prompt(token_ids=[0], max_tokens=1, seed=seed)) for seed in range(4000)]
    draw_next(rows, torch.tensor([[0.1, 0.6, 0.3]]).log().expand(len(rows), -1), sampling)
    counts = collections.Counter(row.token_ids[0] for row in rows)
    assert [counts[token] / len(rows) for token in range(3)] == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [("granite", {"logits_scaling": 4.0}), ("gemma2", {"final_logit_softcapping": 1.0})],
)
def test_label_logits_follow_the_models_own_scaling(model_type, changes):
    model = language_model(model_type, head_dim=8, **changes)
    ids = torch.tensor([PROMPTS[0]])
    found = VocabularyHead(model, [7, 3])(model.model(ids).last_hidden_state)
    torch.testing.assert_close(found, model(ids).logits[..., [7, 3]])
