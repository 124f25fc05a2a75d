"""HTTP to one model server: bounded, timed, retried, and discreet about its key."""

import asyncio
import os
import random
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from stepgrade.errors import ServerError, UsageError
from stepgrade.files import encode_record
from stepgrade.policies.address import base_url, key_variable
from stepgrade.runs import temporary

Value = TypeVar("Value")

FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_LONGEST_RETRY_AFTER = 300.0
_CONNECT_TIMEOUT = 10.0
_JSON = {"Content-Type": "application/json"}
_PASSING_STATUSES = frozenset({408, 409, 425, 429, *range(500, 600)}) - {501}
# The fault lies in this one request, so the others go on.
_REFUSING_STATUSES = frozenset({400, 413, 422})
# What a reader raises on a reply of the wrong shape.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class RequestFailed(ServerError):
    """One request has no answer. The message is `temporary` if a later try may get one."""

    def __init__(self, reason: str, *, may_pass: bool = False) -> None:
        super().__init__(temporary(reason) if may_pass else reason)
        self.reason = reason


class Refused(RequestFailed):
    """The server will not take this request, however often it is sent."""


class Forbidden(ServerError):
    """The key is wrong, or does not allow something in the request."""


class NoSuchRoute(ServerError):
    """The server does not offer this."""


class EmptyReply(ValueError):
    """For a reader to raise: the reply is well formed, and holds nothing."""


class Client:
    def __init__(
        self, url: str, *, api_key_env: str | None, concurrency: int, timeout: float, retries: int
    ) -> None:
        self.url = base_url(url)
        self.root = self.url.removesuffix("/v1")
        self._timeout = timeout
        self._retries = retries
        self._slots = asyncio.Semaphore(concurrency)
        self._is_down = False
        self._quiet_until = 0.0
        self._key_variable = key_variable(self.url, api_key_env) if api_key_env else ""
        self._key = os.environ.get(self._key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{self._key_variable} holds characters that no API key has.")
        self._http = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=concurrency),
        )

    async def request(self, url: str, body: Any, read: Callable[[Any], Value]) -> Value:
        """POST `body`, or GET if it is None. A reply that `read` cannot use is asked for again."""
        attempt = 0
        while True:
            pause = min(FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.75, 1)
            try:
                response = await self._send(url, body)
            except (httpx.RequestError, TimeoutError) as error:
                reason = self._unreachable(error)
                # Once one request has waited a server out in vain, the rest need not.
                self._is_down = gives_up = self._is_down or attempt >= self._retries
            else:
                self._is_down, gives_up = False, attempt >= self._retries
                if response.is_success:
                    try:
                        return read(response.json())
                    except _MALFORMED as error:
                        reason = self._unusable(response, error)
                else:
                    reason = self._reason_to_retry(response)
                    asked = _retry_after(response)
                    if asked > _LONGEST_RETRY_AFTER:
                        reason, gives_up = f"{reason} (it asks to wait {asked:.0f} s)", True
                    elif asked:
                        # A rate limit is on the key, so every request keeps the pause.
                        self._quiet_until = max(self._quiet_until, time.monotonic() + asked)
            if gives_up:
                raise RequestFailed(reason, may_pass=True)
            attempt += 1
            await asyncio.sleep(pause)

    async def ask_if_offered(self, url: str, body: Any = None) -> dict[str, Any]:
        """The reply of a route that this kind of server may lack, or nothing."""
        try:
            return await self.request(url, body, dict)
        except (NoSuchRoute, Refused):
            return {}

    async def glance(self, url: str) -> dict[str, Any]:
        """One try at a route that tells what kind of server this is. Any failure means no."""
        try:
            response = await self._send(url, None)
            return dict(response.json()) if response.is_success else {}
        except (httpx.RequestError, TimeoutError, *_MALFORMED):
            return {}

    async def _send(self, url: str, body: Any) -> httpx.Response:
        async with self._slots:
            while (wait := self._quiet_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            async with asyncio.timeout(self._timeout):
                if body is None:
                    return await self._http.get(url)
                # httpx's own encoder raises on a NaN or a lone surrogate in a row.
                return await self._http.post(url, content=encode_record(body), headers=_JSON)

    def _unreachable(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"{self.url} gave no reply within {self._timeout:g} s (see --request-timeout)"
        return f"cannot reach {self.url}: {self._excerpt(str(error) or type(error).__name__)}"

    def _unusable(self, response: httpx.Response, error: Exception) -> str:
        if isinstance(error, EmptyReply) or not response.text.strip():
            return f"{response.url} gave an empty reply"
        return f"{response.url} gave a reply that cannot be read: {self._excerpt(response.text)}"

    def _reason_to_retry(self, response: httpx.Response) -> str:
        """Raises if trying again is pointless."""
        status = response.status_code
        reason = f"{response.url} answered {status}: {self._excerpt(_complaint(response))}"
        if status in _PASSING_STATUSES:
            return reason
        if status in _REFUSING_STATUSES:
            raise Refused(reason)
        if status in (401, 403):
            remedy = "Check the key in" if self._key else "Put the server's key in"
            raise Forbidden(f"{reason}. {remedy} the environment variable {self._key_variable}.")
        if status in (404, 405, 501):
            raise NoSuchRoute(f"{reason}. Check the URL, the model's name and the kind of server.")
        if response.is_redirect:
            raise ServerError(f"{reason}. Redirects are not followed: give the final URL.")
        raise ServerError(reason)

    def _excerpt(self, text: str) -> str:
        """Servers repeat keys in their complaints."""
        text = text.replace(self._key, "[key]") if self._key else text
        return "".join(filter(str.isprintable, " ".join(text.split())))[:400].rstrip(".")


def _complaint(response: httpx.Response) -> str:
    try:
        found = response.json()
    except ValueError:
        return response.text or response.reason_phrase
    for name in ("error", "detail", "message"):
        found = found.get(name, found) if isinstance(found, dict) else found
    return str(found)


def _retry_after(response: httpx.Response) -> float:
    """The header gives seconds or a date."""
    value = response.headers.get("Retry-After", "0")
    try:
        return float(value)
    except ValueError:
        try:
            return parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return 0.0
