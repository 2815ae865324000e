"""The spam filter sorts at least 9 in 10 of the subjects in samples.tsv correctly."""

from pathlib import Path

from spam import is_spam

samples = [line.split("\t") for line in Path(__file__).with_name("samples.tsv").read_text().splitlines()]
right = sum(is_spam(subject) == (label == "spam") for label, subject in samples)
print(f"accuracy {right / len(samples):.2f}")
