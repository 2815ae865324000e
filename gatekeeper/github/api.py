"""Calls GitHub's REST API for one repository, with a limited number of retries."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from gatekeeper.core.text import one_line
from gatekeeper.errors import GateError

if TYPE_CHECKING:
    from github.Requester import Requester

T = TypeVar("T")
ACTIONS_BOT = "github-actions[bot]"
_PAUSES = (0.5, 1, 2)  # seconds before each retry, where GitHub names no time itself
_MOST_WAITING = 180  # seconds of waiting in one run
_PAGE, _MOST_PAGES = 100, 100


class Refused(GateError):
    """GitHub refused the request, and a retry would not help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Transient(GateError):
    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Api:
    def __init__(self, url: str, repository: str, token: str) -> None:
        self._url, self._repository, self._token = url.rstrip("/"), repository, token
        self._waited = 0.0
        self.login: str | None = None  # the token's own, once an answer has shown it

    def call(self, verb: str, path: str, body: object = None, **query: object) -> Any:
        """A request that is safe to repeat. A path without a leading slash is below the repository."""
        return self.with_retries(lambda: self.once(verb, path, body, **query))

    def once(self, verb: str, path: str, body: object = None, **query: object) -> Any:
        """A request that may take effect even if it fails. Retry it only together with a check for that effect."""
        return self._send(verb, path, body, query)[1]

    def pages(self, path: str, **query: object) -> Iterator[Any]:
        def fetch(page: int) -> tuple[Mapping[str, str], Any]:
            return self.with_retries(lambda: self._send("GET", path, None, {**query, "per_page": _PAGE, "page": page}))

        for page in range(1, _MOST_PAGES + 1):
            headers, items = fetch(page)
            if not isinstance(items, list):
                raise GateError(f"GitHub's answer to GET {path} is not a list; check GITHUB_API_URL")
            yield from items
            if 'rel="next"' not in headers.get("link", ""):
                return
        raise GateError(f"GitHub lists more than {_PAGE * _MOST_PAGES} entries at {path}")

    def with_retries(self, work: Callable[[], T]) -> T:
        """Call `work`, and call it again after a rate limit, a 5xx answer or a lost connection."""
        pauses = list(_PAUSES)
        while True:
            try:
                return work()
            except _Transient as error:
                wait = pauses[0] if pauses and error.wait is None else error.wait or 0
                if not pauses or self._waited + wait > _MOST_WAITING:
                    raise GateError(f"{error}; run the job again later") from None
                pauses.pop(0)
                self._waited += wait
                time.sleep(wait)

    def is_ours(self, user: Mapping[str, Any] | None) -> bool:
        return user is not None and user.get("login") in (self.login or ACTIONS_BOT, ACTIONS_BOT)

    @cached_property
    def _requester(self) -> Requester:
        from github import Auth, Github

        # PyGithub's own retry repeats a POST, which would double a comment.
        pacing: dict[str, Any] = {"retry": None, "seconds_between_requests": None, "seconds_between_writes": None}
        return Github(auth=Auth.Token(self._token), base_url=self._url, timeout=30, **pacing).requester

    def _send(self, verb: str, path: str, body: object, query: dict[str, Any]) -> tuple[Mapping[str, str], Any]:
        if not self._token:
            raise Refused("there is no token; pass the `token` input, or set GITHUB_TOKEN", 401)
        from github import GithubException

        url = path if path.startswith("/") else f"/repos/{self._repository}/{path}"
        try:
            return self._requester.requestJsonAndCheck(verb, url, query or None, input=body)
        except GithubException as error:
            said = error.data.get("message", "") if isinstance(error.data, dict) else ""
            message = f"GitHub answered {error.status} to {verb} {path}" + (f": {one_line(str(said))}" if said else "")
            headers = error.headers or {}
            limited = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0" or "rate limit" in message
            if error.status == 429 or (error.status == 403 and limited):
                raise _Transient(message, _named_wait(headers, 60)) from None
            if error.status >= 500:
                raise _Transient(message, _named_wait(headers, None)) from None
            raise Refused(message, error.status) from None
        except (OSError, ValueError) as error:  # the text of these can quote the request, token and all
            raise _Transient(f"no usable answer from GitHub to {verb} {path} ({type(error).__name__})") from None


def _named_wait(headers: Mapping[str, Any], otherwise: float | None) -> float | None:
    after, reset = str(headers.get("retry-after")), str(headers.get("x-ratelimit-reset"))
    if after.isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) - time.time()) + 1
    return otherwise
