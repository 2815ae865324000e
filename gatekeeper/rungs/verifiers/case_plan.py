"""Plans the questions that prove a verifier: each case several times, and each bad case under other names."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.repo import globs
from gatekeeper.rungs.verifiers import rejection_coverage
from gatekeeper.rungs.verifiers.cases import Case, suffix_of
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.question import NEUTRAL_NAME, Question
from gatekeeper.rungs.verifiers.verifier import Verifier

_ROUNDS = 2  # the fewest that can show a difference between two runs
_ROUNDS_IF_RANDOM = 10  # a verifier that tosses a coin gives one answer in all of them once in 512 times
_USES_RANDOMNESS = re.compile(r"\b(u?random|RANDOM|secrets|uuid|shuf|getpid|time_ns|time\.time|microsecond|srand)\b")


class Expectation(NamedTuple):
    case: Case | None  # None: the project as it stands
    good: bool  # it must be accepted


def questions_for(verifier: Verifier) -> dict[Question, Expectation]:
    """Return the questions to ask, in order, each with the answer that it must get.

    The order depends only on the cases' content and is reversed in each round, so it gives no answer away.
    """
    if not verifier.runnable:
        return {}
    runs_tests = dependencies_of(verifier).runs_tests
    traces_bad_cases = runs_tests or bool(rejection_coverage.ways_to_reject(verifier))
    expectations = sorted(_expectations(verifier), key=_digest_of_content)
    plan = {}
    for seed in range(1, _rounds_for(verifier) + 1):
        for expected in expectations:
            # The project is traced first, so that this run is the same as `Runner.on_project`, which reuses it.
            traces_project = seed == 1 and expected.case is None and runs_tests
            traces_case = seed == 2 and not expected.good and traces_bad_cases
            plan[Question(verifier, expected.case, seed=seed, traced=traces_project or traces_case)] = expected
        expectations.reverse()
    for case in verifier.bad:
        plan |= dict.fromkeys(_under_other_names(verifier, case), Expectation(case, good=False))
    return plan


def _expectations(verifier: Verifier) -> Iterator[Expectation]:
    if verifier.whole_tree and not verifier.pending:
        yield Expectation(None, good=True)
    yield from (Expectation(case, good=True) for case in verifier.good)
    yield from (Expectation(case, good=False) for case in verifier.bad)


def _digest_of_content(expected: Expectation) -> bytes:
    files = expected.case.files if expected.case else None
    return hashlib.sha256(repr(files).encode()).digest()


def _rounds_for(verifier: Verifier) -> int:
    if verifier.whole_tree:  # many runs on a whole tree would cost too much
        return _ROUNDS
    return _ROUNDS_IF_RANDOM if _USES_RANDOMNESS.search(dependencies_of(verifier).code) else _ROUNDS


def _under_other_names(verifier: Verifier, case: Case) -> Iterator[Question]:
    """Yield the questions that show whether a bad case is rejected for its content, and not for its name.

    It is handed over with a good case's extension. The first case with each extension is also put among the real
    results.
    """
    if verifier.whole_tree:
        return
    good_suffixes = [good.suffix for good in verifier.good if not good.is_folder]
    if not case.is_folder and good_suffixes and case.suffix not in good_suffixes:
        yield Question(verifier, replace(case, path=NEUTRAL_NAME + good_suffixes[0]))
    first_with_its_suffix = next(other for other in verifier.bad if other.suffix == case.suffix)
    if case is first_with_its_suffix:
        for pattern in verifier.settings.targets:
            place = globs.example(pattern)
            if place.endswith(NEUTRAL_NAME):  # the pattern leaves the extension open
                place += case.suffix
            if suffix_of(place) == case.suffix:
                yield Question(verifier, case, at=place)
