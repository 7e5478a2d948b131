"""A client of one OpenAI-compatible chat endpoint."""

import json
import math
import urllib.request
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

import tenacity

from ..errors import AnalysisError


class EndpointError(AnalysisError):
    """The endpoint refused, or did not answer within the retries."""


@dataclass(frozen=True)
class Endpoint:
    """Where the judge is, and how long to wait for it. `ask` takes a prompt and gives the reply."""

    url: str  # up to /v1
    model: str
    key: str | None = field(default=None, repr=False)
    timeout: float = 60.0  # seconds of silence
    retries: int = 3
    pause: float = 1.0  # seconds before the first retry; it doubles
    _sampling: dict[str, int] = field(default_factory=lambda: {"temperature": 0}, init=False, compare=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            usable = usable and "@" not in parts.netloc and self.url.isascii()
        except ValueError:
            usable = False
        if not usable:  # not quoted, since it may hold a password
            raise AnalysisError("the judge's URL must be like http://localhost:8000/v1, without a login.")
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise AnalysisError("the judge's key holds a line break or another odd character. Set it again.")
        if not 0 < self.timeout < math.inf or self.retries < 0:
            raise AnalysisError(
                f"the judge's timeout is {self.timeout:g} and its retries {self.retries}. "
                "Give a timeout above 0, and 0 or more retries."
            )

    def ask(self, prompt: str) -> str:
        """The model's reply. A failure that may pass is tried again."""
        retrying = tenacity.Retrying(
            stop=tenacity.stop_after_attempt(self.retries + 1),
            retry=tenacity.retry_if_exception(_may_pass),
            wait=self._wait,
            reraise=True,
        )
        try:
            return retrying(self._post, prompt)
        except HTTPError as error:
            body = self._body(error)
            if self._sampling and error.code in (400, 422) and "temperature" in body.lower():
                self._sampling.clear()  # some models take only their own
                return self.ask(prompt)
            problem = f"HTTP {error.code}: {self._hidden(body)}"
        except (OSError, HTTPException) as error:
            problem = self._hidden(str(getattr(error, "reason", error)))
        host = urlsplit(self.url).netloc
        raise EndpointError(f"the judge at {host} failed ({problem}). Check its URL, model, key and timeout.")

    def _wait(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        asked = error.headers.get("Retry-After", "") if isinstance(error, HTTPError) else ""
        return min(60, int(asked) if asked.isdecimal() else self.pause * 2 ** (state.attempt_number - 1))

    def _post(self, prompt: str) -> str:
        parts = urlsplit(self.url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        body = {"model": self.model, "messages": [{"role": "user", "content": prompt}], **self._sampling}
        headers = {"Content-Type": "application/json", "User-Agent": "trueshift"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        request = urllib.request.Request(
            parts._replace(path=path).geturl(), json.dumps(body).encode(), headers
        )
        local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        opener = urllib.request.build_opener(_NoRedirect, urllib.request.ProxyHandler({} if local else None))
        with opener.open(request, timeout=self.timeout) as response:
            reply = response.read()
        try:
            content = json.loads(reply)["choices"][0]["message"]["content"] or ""
            if isinstance(content, list):  # of parts, among which may be the model's thinking
                return "".join(part["text"] for part in content if part.get("type", "text") == "text")
            return str(content)
        except (ValueError, LookupError, TypeError, AttributeError):
            shown = self._hidden(reply.decode(errors="replace"))
            raise EndpointError(f"the judge sent no chat completion, but: {shown}. Check its URL.") from None

    def _body(self, error: HTTPError) -> str:
        try:
            with error:
                return error.read().decode(errors="replace").strip() or str(error.reason)
        except (OSError, HTTPException):
            return "no details"

    def _hidden(self, text: str) -> str:
        """Servers quote a key that they refuse."""
        return " ".join((text.replace(self.key, "[key]") if self.key else text).split())[:200]


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        return error.code >= 500 or error.code in (408, 429)
    return isinstance(error, OSError | HTTPException)


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """The answers and the key go to the address that the user named, and to no other."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None
