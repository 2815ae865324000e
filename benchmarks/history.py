"""Real commits from cold: `gatekeeper replay` on each, beside `ruff; mypy; pytest` at that commit."""

from __future__ import annotations

import json
import math
import statistics
from pathlib import Path

from checkout import OUR_TOOLS, STATIC_ONLY_WARNS, cloned, parser


def main() -> None:
    options = parser(__doc__)
    options.add_argument("commits", nargs="+")
    options.add_argument("--reports", type=Path, help="a folder to save the reports in")
    args, ratios = options.parse_args(), []
    with cloned(args) as project:
        (settings := project.scratch / "settings.toml").write_text(STATIC_ONLY_WARNS)
        for commit in args.commits:
            project.start_cold(commit)
            command = ("replay", "--python", project.python, "--config", settings, "--format", "json", commit)
            gate, baseline = project.run(OUR_TOOLS / "gatekeeper", *command), project.baseline()
            ratios.append(gate.seconds / baseline)
            report = json.loads(gate.output)[0]
            times = " ".join(f"{rung['name']} {rung['seconds']:.0f}" for rung in report["rungs"] if rung["seconds"] > 1)
            print(f"    {ratios[-1]:5.2f} of {baseline:5.1f} s  {commit[:8]} {report['verdict']}; {times}", flush=True)
            if args.reports:
                (args.reports / f"{project.root.name}-{commit[:8]}.json").write_text(gate.output)
    slow = sorted(ratios)[math.ceil(0.95 * len(ratios)) - 1]
    print(f"{project.root.name}: median {statistics.median(ratios):.2f}, 95th percentile {slow:.2f}, of {len(ratios)}")


if __name__ == "__main__":
    main()
