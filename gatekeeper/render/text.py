"""The report as plain lines."""

from gatekeeper.report import Report


def render(report: Report) -> str:
    lines = []
    for rung in report.rungs:
        lines.append(f"{rung.status:8} {rung.name:10} {rung.seconds:5.1f}s  {rung.summary}")
        lines += [
            f"    {f.severity} {f.rule} {f.path}:{f.line} {f.message}\n{f.detail}".rstrip() for f in rung.findings
        ]
        lines += [f"    {text}" for text in (*rung.notes, rung.detail) if text]
    return "\n".join([*lines, report.verdict])
