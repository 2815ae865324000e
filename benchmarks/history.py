"""Real commits from cold: `gatekeeper check` on each, then the hook, beside `ruff; mypy; pytest` at that commit."""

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
    options.add_argument("--workers", type=int, help="for the experiments; default: Gatekeeper's choice")
    args, ratios = options.parse_args(), []
    with cloned(args) as project:
        workers = f"[tests]\nworkers = {args.workers}\n" if args.workers else ""
        (settings := project.scratch / "settings.toml").write_text(STATIC_ONLY_WARNS + workers)
        for commit in args.commits:
            project.start_cold(commit)
            common = ("--base", "HEAD~", "--python", project.python, "--config", settings)
            gate = project.run(OUR_TOOLS / "gatekeeper", "check", *common, "--format", "json", "--keep-going")
            report = json.loads(gate.output)
            passed = report["verdict"] == "pass"
            hook = project.run(OUR_TOOLS / "gatekeeper", "hook", *common).seconds if passed else math.nan
            baseline = project.baseline()
            ratios.append(gate.seconds / baseline)
            times = " ".join(f"{rung['name']} {rung['seconds']:.0f}" for rung in report["rungs"] if rung["seconds"] > 1)
            proof = next(rung["summary"] for rung in report["rungs"] if rung["name"] == "proof")
            print(f"    {ratios[-1]:5.2f} of {baseline:5.1f} s  {commit[:8]} {report['verdict']}; {times}; {proof}")
            print(f"          then the hook: {hook / baseline:.3f}", flush=True)
            if args.reports:
                (args.reports / f"{project.root.name}-{commit[:8]}.json").write_text(gate.output)
    slow = sorted(ratios)[math.ceil(0.95 * len(ratios)) - 1]
    print(f"{project.root.name}: median {statistics.median(ratios):.2f}, 95th percentile {slow:.2f}, of {len(ratios)}")


if __name__ == "__main__":
    main()
