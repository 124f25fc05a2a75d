"""vLLM and SGLang, which extend OpenAI's API in much the same way."""

from typing import Any

from stepgrade.policies.server.dialect import NEEDS_TOKENIZER, Ask
from stepgrade.policies.server.openai import OpenAI


class _Extended(OpenAI):
    counts_end_token = True

    def sampling(self, ask: Ask) -> dict[str, Any]:
        top_k = self.options.top_k or -1
        return {**self.neutral_sampling(ask), "top_k": top_k, "repetition_penalty": 1.0}

    async def why_it_cannot_continue(self) -> str | None:
        return None


class VLLM(_Extended):
    async def raw_prompt(self, ask: Ask) -> dict[str, Any] | None:
        """Plain text where possible, since vLLM's chat passes a partial answer to the template."""
        prompt = await self.prompt(ask.prefix.problem)
        if prompt is None:
            return None
        return {"prompt": prompt + ask.prefix.text, "add_special_tokens": False}

    async def why_it_cannot_continue(self) -> str | None:
        """Once a template has trimmed the end of a step, the model writes only that end again."""
        if await self.prompt("What is 1 + 1?") is not None:
            return None
        word = await self.prompt_tokens("Answer")
        if not word or word < await self.prompt_tokens("Answer\n\n"):
            return None
        return (
            f"{self.client.url} does not offer /tokenize, and its chat template trims a partial "
            f"answer. {NEEDS_TOKENIZER}"
        )

    async def render_on_server(self, messages: list[dict[str, str]]) -> str | None:
        ask, root = self.client.ask_if_offered, self.client.root
        body = {**self.server.model_field, "messages": messages, "add_generation_prompt": True}
        if not (tokens := (await ask(f"{root}/tokenize", body)).get("tokens")):
            return None
        body = {**self.server.model_field, "tokens": tokens}
        return (await ask(f"{root}/detokenize", body)).get("prompt")


class SGLang(_Extended):
    """Its chat appends a partial answer after the template, as it should be."""

    async def raw_prompt(self, ask: Ask) -> dict[str, Any] | None:
        if self.tokenizer is None:
            return None
        text = f"{await self.prompt(ask.prefix.problem)}{ask.prefix.text}"
        return {"prompt": self.tokenizer.encode(text, add_special_tokens=False)}
