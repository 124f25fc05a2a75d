"""The models that the benchmarks time: SmolLM2-135M, or random weights in a larger one's shape."""

from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForTokenClassification,
    AutoTokenizer,
)

from stepgrade.verifiers.neural import Layout

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Qwen2.5's, with SmolLM2's vocabulary.
SHAPES = {
    "1.5b": {
        "hidden_size": 1536,
        "num_hidden_layers": 28,
        "num_attention_heads": 12,
        "num_key_value_heads": 2,
        "intermediate_size": 8960,
    },
    "7b": {
        "hidden_size": 3584,
        "num_hidden_layers": 28,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
        "intermediate_size": 18944,
    },
}
MODEL_HELP = f"a model's name or folder, or a shape for random weights: {', '.join(SHAPES)}"
_TOKENS_IN_A_LINE = 30


def save_prm(model: str, folder: Path, device: str) -> Path:
    """The head is random, which changes no timing."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL if model in SHAPES else model)
    if model in SHAPES:
        network = _random(AutoModelForTokenClassification, model, tokenizer, device)
    else:
        network = AutoModelForTokenClassification.from_pretrained(model, num_labels=2)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    Layout().save(folder)
    return folder


def language_model(model: str, folder: Path, device: str) -> str:
    """The name to load. Random weights are made to end a line about as often as real ones."""
    if model not in SHAPES:
        return model
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    network = _random(AutoModelForCausalLM, model, tokenizer, device).requires_grad_(False)
    # One coordinate is held high and read by the newline alone, so that it acts as a bias.
    network.model.embed_tokens.weight[:, 0] = 1000
    network.lm_head.weight[:, 0] = 0
    hidden = network.model(torch.tensor([[100]], device=device)).last_hidden_state[0, 0, 0]
    odds = torch.tensor(len(tokenizer) / _TOKENS_IN_A_LINE)
    [newline] = tokenizer.encode("\n", add_special_tokens=False)
    network.lm_head.weight[newline, 0] = 0.8 * odds.log().item() / hidden  # at temperature 0.8
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _random(kind: Any, shape: str, tokenizer: Any, device: str) -> Any:
    tokens = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    config = AutoConfig.for_model("qwen2", **SHAPES[shape], **tokens)
    with torch.device(device):
        return kind.from_config(config, dtype=torch.bfloat16)
