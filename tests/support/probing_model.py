"""A scripted model that writes probes for the sample project."""

import re

from model_server import APPROVE, REJECT
from projects import SOURCE

WHY = "tip(99, 10) was 9, and is now 10"


def probe(assertion, name="test_it", quote="", why="", module="cafe.bill"):
    code = f"from {module} import *\n\n\ndef {name}():\n    {assertion}\n"
    return {"path": SOURCE, "line": 4, "why": why, "quote": quote, "code": code}


ROUNDS_DOWN = probe("assert tip(99, 10) == 9", "test_rounds_down")


class Model:
    """Gives each kind of request its own answer."""

    def __init__(self):
        self.probes, self.repairs, self.review = [ROUNDS_DOWN], [], APPROVE
        self.verdict, self.pinned_by, self.asked = "unintended", "", []

    def __call__(self, question):
        if numbers := re.findall(r"(?m)^# Probe (\d+)", question):
            ruling = {"verdict": self.verdict, "why": WHY, "pinned_by": self.pinned_by}
            kind, answer = "sort", {"probes": [{"probe": int(number), **ruling} for number in numbers]}
        elif "This is your last try" in question:
            kind, answer = "repair", {"probes": self.repairs}
        elif "Write at most" in question:
            kind, answer = "propose", {"probes": self.probes}
        else:
            return self.review if "cafe/" in question else REJECT
        self.asked.append(kind)
        return answer
