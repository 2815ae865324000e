"""Words the task of drafting a verifier for the user's own agent, where no model is configured."""

from __future__ import annotations

import shlex

from gatekeeper.drafting import folder
from gatekeeper.drafting.folder import Rule
from gatekeeper.drafting.requests import HOW_A_CHECK_WORKS, WHAT_THE_CASES_ARE, Check
from gatekeeper.rungs.verifiers import settings


def brief(rule: Rule, history: int) -> str:
    toml = folder.of_check(rule, Check(script="pass"), new_only=True)[settings.FILE]
    name = shlex.quote(rule.name)
    return f"""\
Write a verifier that enforces this rule:

> {rule.sentence}

If no program could decide it from the project's files, stop and say why.

## 1. The cases

Have a subagent with a clean context write them, from the sentence alone. If you have none, write them before the check.

{WHAT_THE_CASES_ARE}

Each case is a small change to the project, best a new file. Make it, save `git diff --relative` (after `git add \
-N` for a new file) as `{rule.folder}/bad/NAME.patch` or `{rule.folder}/good/NAME.patch`, and undo it.

## 2. The check

Put the sentence in `{rule.folder}/reference.md`, and this in `{rule.folder}/{settings.FILE}`:

```toml
{toml}```

Write `{rule.folder}/verify.py`. Or, if a ruff code or another tool of the project's does exactly this, run that as \
the `command`.

{HOW_A_CHECK_WORKS}

## 3. The proof

Mend the check, and never the cases, until the first command exits with 0. Tell the user what the second would have \
blocked.

```sh
gatekeeper verifier test {name}
gatekeeper verifier test {name} --history {history}
```"""
