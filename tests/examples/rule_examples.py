"""Reads the examples in rules/, which test_examples.py runs and rules_page.py shows.

rules/RUNG.toml has one table for each rule that blocks, made of these steps:

    setup    is committed on the base, and left off the page
    base     is committed on the base
    earlier  is an earlier version of the change, which the gate has checked
    change   fires the rule
    fix      is applied on top of the change, and then nothing blocks

Every example starts from project.toml, and then from the `setup` and `base` of its file's table `[all]`.

In a step, a key with a dot or a slash is a path. Its value is the file's text, `["old", "new"]` to replace,
`{append = "text"}`, or `false` to delete. The other keys are the fields of `Step`.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = tomllib.loads((HERE / "project.toml").read_text(encoding="utf-8"))
DJANGO = tomllib.loads((HERE / "django.toml").read_text(encoding="utf-8"))
SHARED_TABLE = "all"
# The examples name these. A run replaces them with a folder and a server of its own.
HOME, MODEL_URL = "/home/ann", "https://models.example/v1"


@dataclass(frozen=True)
class Model:
    """What the stand-in for the judge's model does."""

    review: str = '{"verdict": "pass", "reasons": []}'  # its answer about the change
    approves_anything: bool = False  # even the diffs that are known to be bad
    is_gone: bool = False  # the server answers 404
    context_tokens: int = 1_000_000
    probe: str = ""  # the code of the one probe that it writes
    why: str = ""  # why a user would expect what the probe asserts
    quote: str = ""  # the sentence of the task that the probe checks
    pinned_by: str = ""  # the test that, it says, asserts the new behaviour


@dataclass(frozen=True)
class Step:
    files: dict = field(default_factory=dict)
    note: str = ""  # tells the reader what the files do not show
    run: str = ""  # shell commands, run after the files are committed
    setup_run: str = ""  # the same, but left off the page
    on_the_base: bool = False  # a fix that is merged first, and on which the change is then rebased
    days_ago: int = 0  # the age of the commit
    task: str | None = None
    disposable: bool = False  # the server at $PORT is named as disposable
    model: Model = field(default_factory=Model)
    description: str = ""  # of the pull request
    reviews: dict = field(default_factory=dict)  # from a login to the state of the review

    @classmethod
    def parse(cls, table):
        files = {key: value for key, value in table.items() if "." in key or "/" in key}
        others = {key: value for key, value in table.items() if key not in files}
        return cls(files, model=Model(**others.pop("model", {})), **others)

    def applied_to(self, files):
        edited = files | {path: _edited(files.get(path), edit) for path, edit in self.files.items()}
        return {path: text for path, text in edited.items() if text is not None}


def _edited(text, edit):
    match edit:
        case False:
            return None
        case [old, new]:
            assert old in text, f"{old!r} is not in the file"
            return text.replace(old, new)
        case {"append": more}:
            return text + more
    return edit


@dataclass(frozen=True)
class Example:
    rule: str
    shared: tuple[Step, Step]  # the `setup` and the `base` of the whole file
    change: Step
    fix: Step
    setup: Step = field(default_factory=Step)
    base: Step = field(default_factory=Step)
    earlier: Step | None = None
    runs: str = "rung"  # or "ladder", "action" or "audit": the least of the gate that reports the rule
    pytest_plugins: bool = False
    django: bool = False  # the project also has the files of django.toml

    @property
    def rung(self):
        return self.rule.partition("/")[0]

    @property
    def starting_files(self):
        """The project before this example's `base`."""
        files = Step(DJANGO).applied_to(PROJECT) if self.django else PROJECT
        for step in (*self.shared, self.setup):
            files = step.applied_to(files)
        return files

    @property
    def base_files(self):
        return self.base.applied_to(self.starting_files)


def examples():
    """By the rule's name."""
    found = {}
    for path in sorted(HERE.glob("rules/*.toml")):
        tables = tomllib.loads(path.read_text(encoding="utf-8"))
        common = tables.pop(SHARED_TABLE, {})
        shared = (Step.parse(common.pop("setup", {})), Step.parse(common.pop("base", {})))
        for name, table in tables.items():
            parts = {key: Step.parse(value) if isinstance(value, dict) else value for key, value in table.items()}
            rule = f"{path.stem}/{name}"
            found[rule] = Example(rule, shared, **common | parts)
    return found
