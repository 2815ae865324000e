"""A verifier that knows its bad cases by heart."""

import pytest
from verifier_samples import HEADER, review


def verifier(name, condition, bad):
    return {
        f"verifiers/{name}/verify.py": f'{HEADER}t = open(sys.argv[1]).read()\nif {condition}: sys.exit("no")\n',
        f"verifiers/{name}/good/a.txt": "fine\n",
        f"verifiers/{name}/bad/b.txt": bad.encode(),
    }


@pytest.mark.slow
def test_only_those_that_look_for_the_exact_content_get_a_warning(repo):
    head = {
        **verifier("exact", r"t == 'one two\n'", "one two\n"),
        **verifier("words", "t.split() == ['one', 'two', 'three']", "one two three\n"),
        **verifier("newline", r"not t.endswith('\n')", "one two three"),
        **verifier("banned", "'darn' in t", "darn this thing\n"),
        "note.txt": "good\n",
        "verifiers/tree/verifier.toml": "command = 'test $(wc -c < note.txt) != 4 || ! echo no'\n",
        "verifiers/tree/reference.md": "The note is good.\n",
        "verifiers/tree/bad/b.patch": "--- a/note.txt\n+++ b/note.txt\n@@ -1 +1 @@\n-good\n+bad\n",
    }
    result = review(repo, head)
    assert result.status == "pass"
    assert [(found.rule, found.path.split("/")[1]) for found in result.findings] == [
        ("verifiers/memorised-case", name) for name in ("exact", "tree", "words")
    ]
