"""llama-server, by its own routes: its chat repeats a partial answer and hides why it stopped."""

from collections.abc import Callable
from typing import Any

from stepgrade.policies.server.client import EmptyReply
from stepgrade.policies.server.dialect import (
    Ask,
    Dialect,
    Reason,
    Reply,
    read_token_list,
)

_REASONS: dict[str, Reason] = {"eos": "end", "word": "stop_string", "limit": "length"}


class LlamaCpp(Dialect):
    counts_end_token = True
    # Whether the template writes a BOS and the server would add another.
    _doubles_bos: bool | None = None

    async def complete(self, ask: Ask) -> Reply:
        prefix = ask.prefix
        body = {
            "prompt": await self._with_one_bos(f"{await self.prompt(prefix.problem)}{prefix.text}"),
            "n_predict": prefix.max_tokens,
            "n_probs": prefix.alternatives,
            "return_tokens": True,
            "repeat_penalty": 1.0,
            **self.neutral_sampling(ask),
        }
        return await self._post("completion", body, lambda reply: self.not_empty(_read(reply), ask))

    async def render_on_server(self, messages: list[dict[str, str]]) -> str:
        return await self._post("apply-template", {"messages": messages}, _read_prompt)

    async def _with_one_bos(self, text: str) -> str | list[int]:
        """The server adds a BOS to text, and none to token ids."""
        if self._doubles_bos is None:
            tokens = await self._tokenize(text, add_special=True)
            self._doubles_bos = tokens[:1] == tokens[1:2]
        return await self._tokenize(text, add_special=False) if self._doubles_bos else text

    async def _tokenize(self, text: str, *, add_special: bool) -> list[int]:
        body = {"content": text, "add_special": add_special}
        return await self._post("tokenize", body, _read_tokens)

    async def _post(self, route: str, body: dict[str, Any], read: Callable[[Any], Any]) -> Any:
        url = f"{self.client.root}/{route}"
        return await self.client.request(url, {**self.server.model_field, **body}, read)


def _read_prompt(reply: dict[str, Any]) -> str:
    if not reply["prompt"]:
        raise EmptyReply
    return reply["prompt"]


def _read_tokens(reply: dict[str, Any]) -> list[int]:
    if not reply["tokens"]:
        raise EmptyReply
    return list(reply["tokens"])


def _read(reply: dict[str, Any]) -> Reply:
    return Reply(
        text=reply["content"],
        reason="length" if reply.get("truncated") else _REASONS[reply["stop_type"]],
        tokens=reply.get("tokens_predicted") or len(reply.get("tokens") or []) or None,
        prompt_tokens=reply.get("tokens_evaluated"),
        token_ids=reply.get("tokens") or None,
        **read_token_list(reply.get("completion_probabilities")),
    )
