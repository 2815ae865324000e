"""A summary is a list of at most 5 bullets. Each has fewer than 30 words, and none repeats another."""

import sys
from pathlib import Path

lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
bullets = [line[2:].lower().split() for line in lines if line.startswith("- ")]
if not bullets:
    sys.exit("no bullets; start each point with '- '")
if len(bullets) > 5:
    sys.exit(f"{len(bullets)} bullets; keep at most 5")
for number, words in enumerate(bullets, 1):
    if len(words) >= 30:
        sys.exit(f"bullet {number} has {len(words)} words; keep it under 30")
    if words in bullets[: number - 1]:
        sys.exit(f"bullet {number} repeats an earlier one")
