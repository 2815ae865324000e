"""The events that a process of a trial logs, one JSON array a line: the type's name, the test, then the fields.

Gatekeeper imports this module too, to read the log. Paths start at the project's folder.
"""

from typing import Any, NamedTuple

AT_IMPORT = ""  # in place of a test, for what happens outside any
RUNNING_TESTS = "<running>"  # in place of a test, in a line that Gatekeeper writes from outside the process
# Among the things that a test used:
ANY_PROCESS = "<process>"  # a child process, which may have run any code
COVERAGE_FLOOR = "<coverage floor>"  # it makes the run's result depend on every test
LEFT_BEHIND = "<left>"  # before the name of a variable or an attribute that the test left changed
WORKING_DIRECTORY = "."  # in place of such a name
MAKE_ERROR = "__gatekeeper_error__"  # a built-in name that a mutant can call: see `injected_errors`
LOG_SUFFIX = ".gatekeeper-log"
LIBRARIES_SUFFIX = ".libraries" + LOG_SUFFIX  # after a log's name: the file that lists what pytest has imported
# How a write or a connection that the sandbox refused shows in an error message, when no event tells of it.
REFUSAL = "Permission denied|Operation not permitted|cross-device link|readonly database|unable to open database file"
# What became of a `Connection`:
REFUSED = "refused"  # the sandbox kept it from a service
ABSENT = "absent"  # nothing listens at that port of this machine
REACHED = "reached"  # the service is disposable
LISTENED = "listened"  # the address is that of the code's own server, which chose its port
UNKNOWN_ADDRESS = "a service whose address could not be seen"

# What the project's code did. Each is logged once for a test.


class Line(NamedTuple):
    path: str
    line: int


class Instantiated(NamedTuple):
    """An object of one of the project's classes was set up by an `__init__` that it inherits from a library."""

    path: str
    name: str


class Marked(NamedTuple):
    """A file was imported with a marker on each line that is to be recorded."""

    path: str


class Unmarked(NamedTuple):
    """Another import hook, such as typeguard's, loaded a file that should have had markers."""

    path: str


class TemplatePiece(NamedTuple):
    """A changed line of a template belongs to this piece of it: see `templates`. Line 0 is the whole template."""

    path: str
    number: int
    line: int


class Rendered(NamedTuple):
    path: str
    piece: int


class Read(NamedTuple):
    path: str
    by_test: bool  # the nearest of the project's frames is test code, not source


class ReadSource(NamedTuple):
    """Test code read one of the project's Python files as text."""

    path: str
    reader: str


class ReadOutside(NamedTuple):
    """A file was read, or a folder listed, outside the copy."""

    absolute_path: str


class LookedFor(NamedTuple):
    """The code asked whether a path outside the copy exists."""

    absolute_path: str


class CreatedOutside(NamedTuple):
    """The code made a file or a folder outside the copy that was not there before."""

    absolute_path: str


class UsedUnknown(NamedTuple):
    """The code used something whose state cannot be recorded: a server that it did not start, or another program."""


class Overwrote(NamedTuple):
    """A file was changed or removed. A path in the scratch home folder starts with "~"."""

    path: str


class Created(NamedTuple):
    """A file or a folder was made in the copy."""

    path: str


class StartedProcess(NamedTuple):
    isolated: bool  # it is Python with -I, -E or -S, which does not import from the copy


class Denied(NamedTuple):
    """The sandbox refused a write."""

    path: str


class Connection(NamedTuple):
    """The code used an address that other programs can use too."""

    address: str
    outcome: str


class Asserted(NamedTuple):
    """A check ran that is no `assert` statement: a function such as `assertEqual`, or a doctest's example."""


class Benchmarked(NamedTuple):
    """The test is timed by a benchmark plugin."""


class Refused(NamedTuple):
    """The source made a call on a mock that the real object would have refused: see `mocks`."""

    path: str
    line: int
    why: str


class Crashed(NamedTuple):
    """A statement failed while it was handling an injected exception: see `injected_errors`."""

    path: str
    line: int
    error: str


class SawRunner(NamedTuple):
    """A statement learned something about the test run: see `hide_runner`."""

    path: str
    line: int
    kind: str
    what: str


# What pytest did.


class Warned(NamedTuple):
    """pytest recorded a warning about this line of the source: see `warnings_plugin`."""

    path: str
    line: int
    category: str
    message: str
    is_origin: bool  # a traceback in the warning names this line, so it is not merely where a collection happened


class Collected(NamedTuple):
    definitions: list[list[str]]  # where the function may be written, as a file and a qualified name
    chosen: bool  # False if it is listed only, as another shard's tests are


class Deselected(NamedTuple):
    tests: list[str]


class NotCollected(NamedTuple):
    """In place of the test stands a file that failed to load, or skipped itself."""

    outcome: str
    message: str
    detail: str


class SkippedByMark(NamedTuple):
    reason: str


class Started(NamedTuple):
    pass


class Reported(NamedTuple):
    """The result of a test's set-up, call or tear-down, or of a subtest."""

    phase: str
    result: dict[str, Any]


class Ended(NamedTuple):
    pass


class Used(NamedTuple):
    """What each test used: see `usage`."""

    by_test: dict[str, list[str]]
    watched: list[str]  # the modules whose calls were recorded
    unwatched: list[str]  # the project's other imported modules


class Covered(NamedTuple):
    coverage: dict[str, Any]


class ImportedOriginal(NamedTuple):
    """A module came from the checkout or from an installed copy, although the trial's copy has it."""

    absolute_path: str


class Note(NamedTuple):
    text: str


class NeedsNewProcess(NamedTuple):
    """A fork could not put the mutant into the functions that were already imported."""


class Finished(NamedTuple):
    pass
