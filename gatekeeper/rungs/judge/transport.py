"""Sends one POST to a model's server, with a few retries. The key is sent from here and nowhere else."""

from __future__ import annotations

import queue
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE
from gatekeeper.core.text import count
from gatekeeper.rungs.judge.model import MOST_BYTES, NoAnswer

TRIES = 4
FIRST_WAIT = 0.5  # seconds; doubled after each try
LONGEST_WAIT = 60
_CONNECT_SECONDS = 15
_LONGEST_TIMEOUT = 86400  # a day; a queue refuses to wait for a huge time
_CHUNK_BYTES = 2**16
_NO_RESPONSE = 0  # in place of a status
_WORTH_RETRYING = (_NO_RESPONSE, 408, 409, 429)  # and any error of the server's own
_HINTS = {
    401: f"; check {JUDGE_KEY_VARIABLE}",
    403: f"; check {JUDGE_KEY_VARIABLE}",
    404: "; check [judge] url and model",
    413: "; lower [judge] request_characters",
}
KeyHeaders = Callable[[str, str], Mapping[str, str]]  # from the URL and the key


class _Response(NamedTuple):
    status: int
    text: str
    retry_after: str = ""


def post(url: str, headers: Mapping[str, str], body: bytes, key: str, key_headers: KeyHeaders, deadline: float) -> str:
    """Return the body of the server's answer, retrying a temporary error. Raises NoAnswer."""
    if not key:
        raise NoAnswer(
            f"{JUDGE_KEY_VARIABLE} is not set; set it to the API key, or to any word if the server needs none"
        )
    if not (key.isascii() and key.isprintable()):
        raise NoAnswer(f"{JUDGE_KEY_VARIABLE} holds a character that no key has; set it again")
    tries = 0
    while True:
        response = _exchange(url, headers, body, key_headers(url, key), deadline)
        if response.status == 200:
            return response.text
        tries += 1
        wait = _seconds_to_wait(response, tries)
        is_temporary = response.status in _WORTH_RETRYING or response.status >= 500
        if not is_temporary or tries == TRIES or wait > min(LONGEST_WAIT, deadline - time.monotonic()):
            raise NoAnswer(_what_went_wrong(url, response, tries), response.text, key, response.status)
        time.sleep(wait)


def _seconds_to_wait(response: _Response, tries: int) -> float:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", response.retry_after):
        return float(response.retry_after)
    return FIRST_WAIT * 2.0 ** (tries - 1)


def _what_went_wrong(url: str, response: _Response, tries: int) -> str:
    what = "could not be reached" if response.status == _NO_RESPONSE else f"answered HTTP {response.status}"
    exceeds_context = response.status == 400 and "context" in response.text
    hint = _HINTS.get(413 if exceeds_context else response.status, "")
    return f"{urlsplit(url).netloc} {what} ({count(tries, 'try', 'tries')}){hint}"


def _exchange(
    url: str, headers: Mapping[str, str], body: bytes, signed: Mapping[str, str], deadline: float
) -> _Response:
    """Send the request once, and raise NoAnswer if the deadline passes.

    It runs on a thread of its own, since requests limits each read and not the whole: a slow server could go on
    forever.
    """
    import requests

    seconds = min(max(deadline - time.monotonic(), 0), _LONGEST_TIMEOUT)
    responses: queue.SimpleQueue[_Response] = queue.SimpleQueue()

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.update(signed)  # as `auth`, or a ~/.netrc would replace it
        return request

    def send() -> None:
        timeout = (_CONNECT_SECONDS, seconds + 1)
        try:
            with requests.post(
                url, body, headers=headers, auth=sign, timeout=timeout, allow_redirects=False, stream=True
            ) as response:
                data = bytearray()
                for chunk in response.iter_content(_CHUNK_BYTES):
                    data += chunk
                    if len(data) > MOST_BYTES:
                        break
                text = data.decode(errors="replace")
                responses.put(_Response(response.status_code, text, response.headers.get("retry-after", "")))
        except (OSError, ValueError) as error:
            responses.put(_Response(_NO_RESPONSE, str(error)))

    threading.Thread(target=send, daemon=True).start()
    try:
        return responses.get(timeout=seconds)
    except queue.Empty:
        raise NoAnswer("its time ran out; raise [judge] timeout if it needs longer") from None
