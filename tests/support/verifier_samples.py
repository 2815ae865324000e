"""Sample verifiers, in the states that the tests start from."""

from projects import rules, swap

from gatekeeper.engine.standalone import open_standalone
from gatekeeper.rungs.context import Options
from gatekeeper.rungs.verifiers import completion

V = "verifiers/list/"
PROGRAM, SETTINGS = V + "verify.py", V + "verifier.toml"
HEADER = '"""A list has at most 3 items, and none twice."""\nimport sys\n\n'
CHECK = HEADER + (
    "items = open(sys.argv[1]).read().split()\n"
    "if len(items) > 3:\n"
    '    sys.exit(f"{len(items)} items")\n'
    "if len(set(items)) < len(items):\n"
    '    sys.exit("an item is there twice")\n'
)
FOUR, EIGHT = "a\nb\nc\nd\n", "a\nb\nc\nd\ne\nf\ng\nh\n"
UNPROVEN = {PROGRAM: CHECK, V + "good/two.txt": "tea\njam\n"}
PROVEN = {**UNPROVEN, V + "bad/eight.txt": EIGHT, V + "bad/twice.txt": "tea\ntea\n"}
GUARDING = {**PROVEN, SETTINGS: 'targets = ["lists/*.txt"]\n', "lists/monday.txt": "milk\n"}

SCORE = {
    "score.txt": "accuracy: 0.93\n",
    "verifiers/score/verifier.toml": 'command = "cat score.txt"\ntarget = ">= 0.9"\n',
    "verifiers/score/reference.md": "Nine in ten are right.\n",
    "verifiers/score/bad/low/score.txt": "0.2\n",
}
NO_TABS = {
    "scripts/check_tabs.sh": """
        #!/bin/sh
        # No note has a tab.
        if grep -rl "$(printf '\\t')" notes; then exit 1; fi
    """,
    "notes/a.md": "plain\n",
}
NO_TABS_CASES = {
    "verifiers/tabs/verifier.toml": 'command = "scripts/check_tabs.sh"\n',
    "verifiers/tabs/bad/tab/notes/b.md": b"a\tb\n",
}

# A real bug, and a verifier for it that is merged first.
GOAL, GOAL_TESTS, TEXT = "verifiers/goal/verifier.toml", "tests/test_goal.py", "shop/text.py"
BUGGY = {
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "shop/__init__.py": "",
    TEXT: "def cell(text):\n    return f'<td>{text}</td>'\n",
}
FIX = {TEXT: swap("    return", "    text = text.replace('<', '&lt;').replace('>', '&gt;')\n    return")}
TESTED_GOAL = {
    GOAL: 'command = "python -m pytest -q tests/test_goal.py"\npending = true\n',
    "verifiers/goal/reference.md": "A cell escapes its text.\n",
    GOAL_TESTS: """
        from shop.text import cell

        def test_plain():
            assert cell("a") == "<td>a</td>"

        def test_less():
            assert cell("<") == "<td>&lt;</td>"

        def test_greater():
            assert cell(">") == "<td>&gt;</td>"
    """,
}
# The same as a script, which starts much faster than pytest.
GOAL_SCRIPT, GOAL_DATA = "verifiers/goal/check.py", "data/cells.txt"
SCRIPTED_GOAL = {
    GOAL: f'command = "python {GOAL_SCRIPT}"\npending = true\n',
    GOAL_DATA: "a <td>a</td>\n< <td>&lt;</td>\n> <td>&gt;</td>\n",
    GOAL_SCRIPT: """
        "A cell escapes its text."
        from shop.text import cell

        for text, wanted in map(str.split, open("data/cells.txt")):
            assert cell(text) == wanted, f"{text} gives {cell(text)}"
    """,
}
NOT_PENDING = {GOAL: swap("pending = true\n", "")}
# A bad case that has nothing to do with the bug.
OTHER_BAD_CASE = {"verifiers/goal/bad/empty/shop/text.py": "def cell(text):\n    return ''\n"}


def finish(repo, name="goal"):
    """What `gatekeeper verifier done` does, without starting another Python."""
    with open_standalone(Options(repo.root, use_cache=False), "main") as context:
        sides = context.verifiers.sides
        case = completion.find_bad_case(context.verifiers.runner, sides, sides.named(name)).case
        completion.save(context.change.root, sides.named(name), case)
    return case


def review(repo, head, base=None):
    return repo.propose(head, base, project={"README.md": "A project.\n"}).rung("verifiers")


def fired(result):
    return [rule.partition("/")[2] for rule in rules(result)]


def moved(files, old, new):
    return dict.fromkeys(name for name in files if old in name) | {
        name.replace(old, new): content for name, content in files.items() if old in name
    }
