"""What the project's own runs used outside their copies. A cached result holds only while that stays the same."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(eq=False)
class OutsideUse:
    files_read: set[str] = field(default_factory=set)
    paths_looked_for: set[str] = field(default_factory=set)  # only their existence was asked about
    paths_created: set[str] = field(default_factory=set)
    used_unknown: bool = False  # a service, or a program whose reads are not recorded
    skipped_tests: bool = False  # they may have looked for a server that was not there
