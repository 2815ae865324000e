"""The failures that the user is told about in one line."""


class UsageError(Exception):
    """Bad usage or configuration. The message names the file, the key and the fix."""

    exit_code = 2


class GateError(Exception):
    """The gate could not decide. `detail` holds the tool's own output, if there is any."""

    exit_code = 3

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail
