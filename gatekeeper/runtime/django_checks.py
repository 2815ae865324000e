"""Run Django's system checks: django_checks.py ANSWER_FILE, with the set-up as JSON on standard input.

The answer is a list of the errors, each as `manage.py check` prints it.
"""

from __future__ import annotations

import json
import sys

from gatekeeper_runtime import django_setup, scripts  # type: ignore[import-not-found]

NEEDS_THE_REAL_DATABASE = ("fields.E120",)  # PostgreSQL allows a CharField with no length, and our SQLite may not


def errors() -> list[str]:
    from django.core import checks

    found = (each for each in checks.run_checks() if each.is_serious() and not each.is_silenced())
    return sorted(str(each) for each in found if each.id not in NEEDS_THE_REAL_DATABASE)


del sys.path[0]
answer_file = sys.argv.pop()
django_setup.set_up(json.load(sys.stdin)["django"])
scripts.answer_and_exit(answer_file, errors())
