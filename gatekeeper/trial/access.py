"""The levels of access that a trial can have."""

from __future__ import annotations

from enum import Enum


class Access(Enum):
    """What a trial's processes may reach. Every run that the user would not have made is sandboxed."""

    FULL = "not sandboxed: the project's own tools and tests on the unaltered head"
    WATCHED = "as FULL, but its connections are logged"
    OFFLINE = (
        "sandboxed; it reaches only its own servers, on ports that the kernel chooses, so it disturbs no other run"
    )
    ONLINE = "sandboxed; it also reaches the disposable services, and its servers may choose their ports"
    SEALED = "as ONLINE whatever the settings say, with no secret and no reading of the home folder: a probe"
    DOWNLOAD = "sandboxed, with the whole network: fetching packages, which runs none of the project's code"

    @property
    def is_sandboxed(self) -> bool:
        return self not in (Access.FULL, Access.WATCHED)
