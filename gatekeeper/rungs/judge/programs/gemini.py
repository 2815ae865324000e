"""A temporary home for Gemini CLI, with the user's login and no tools.

Nothing less will do. Gemini ignores system settings that root does not own. A project's settings can only add to the
user's `includeDirectories`, and `@path` in the prompt attaches any file in those, even with no tools.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

WITHHELD = (
    "GEMINI_CLI_IDE_WORKSPACE_PATH",  # an editor's terminal sets it, and `@path` may then name its files
    *("GEMINI_RESTRICTED_MODE", "GEMINI_CLI_TRUSTED_FOLDERS_PATH"),  # it would not trust our folder, or start there
    "GEMINI_SANDBOX",  # a container could not follow the links to the login
)
_OAUTH_TOKEN = ".gemini/oauth_creds.json"
_LOGIN_FILES = (
    *(_OAUTH_TOKEN, ".gemini/gemini-credentials.json", ".gemini/google_accounts.json", ".gemini/installation_id"),
    *(".gemini/.env", ".env"),
)
_KEPT_SETTINGS = ("model", "modelConfigs", "billing", "privacy", "telemetry", "advanced")
_DENY_POLICY = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


@contextlib.contextmanager
def temporary_home(home: Path, working_folder: Path, env: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Fill the new folder `home`, and yield the variables that send Gemini there."""
    real_home = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or os.path.expanduser("~")).absolute()
    (home / ".gemini").mkdir(parents=True)
    policy = home / "deny.toml"
    policy.write_text(_DENY_POLICY)
    (home / ".gemini/settings.json").write_text(json.dumps(_settings(_user_settings(real_home), policy)))
    (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(working_folder): "TRUST_FOLDER"}))
    for name in _LOGIN_FILES:
        if os.path.isfile(real_home / name):
            (home / name).symlink_to(real_home / name)
    token_written = _modified(real_home / _OAUTH_TOKEN)
    try:
        yield {"GEMINI_CLI_HOME": str(home)}
    finally:
        if _modified(real_home / _OAUTH_TOKEN) == token_written:  # or the user has a newer login, or has logged out
            _save_refreshed_token(home / _OAUTH_TOKEN, real_home / _OAUTH_TOKEN)


def _settings(user: Mapping[str, Any], policy: Path) -> dict[str, Any]:
    security = user.get("security")
    return {
        **{name: user[name] for name in _KEPT_SETTINGS if name in user},
        "security": {"auth": security.get("auth", {})} if isinstance(security, dict) else {},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        # A `--policy` flag replaces the user's policies, and a company's policy replaces this one. So there are two.
        "adminPolicyPaths": [str(policy)],
        "tools": {"core": []},
        "experimental": {"enableAgents": False},  # or `@name` in the prompt asks for that agent
        "skills": {"enabled": False},
    }


def _user_settings(real_home: Path) -> dict[str, Any]:
    """Return the user's Gemini settings, or {} if they cannot be read.

    That is no error: the command may well be another program, and Gemini itself says if it lacks a login.
    """
    try:
        text = (real_home / ".gemini/settings.json").read_text(encoding="utf-8-sig")
        settings = json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", text))
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _modified(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


def _save_refreshed_token(temporary: Path, real: Path) -> None:
    """Copy a login token that Gemini has refreshed back to the user's real home.

    Gemini renames the new token over our link, where it would be deleted with the temporary folder.
    """
    if temporary.is_symlink() or not temporary.is_file():
        return
    target = Path(os.path.realpath(real))
    with contextlib.suppress(OSError):  # the old token can be refreshed again
        token = temporary.read_bytes()
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.", delete=False) as new:
            new.write(token)
        os.replace(new.name, target)
