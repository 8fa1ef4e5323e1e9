"""Ask the cluster's own sacct for its history."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from queuewright.errors import InputError
from queuewright.formats.layout import Layout
from queuewright.formats.ledger import SACCT_COMMAND, SACCT_FIELDS, SACCT_OPTIONS, Ledger
from queuewright.formats.sacct import OUTDATED, REPEATS, sacct_history
from queuewright.formats.sacct_text import SACCT, read_sacct_table
from queuewright.formats.table import REPEATED_HEADERS
from queuewright.model.history import History

MAX_DAYS = 7_300
SACCT_TIMEOUT_S = 600
SETTINGS_TIMEOUT_S = 30
_DELIMITER = "\x1f"
_CURE = "Run this as root or as a Slurm operator, or have one of them save the history."


def read_live_history(
    *, days: int = 90, on_slice: Callable[[int, int], None] | None = None
) -> History:
    """Every user's jobs of the last `days`, asked for a day at a time to spare the database.

    `on_slice(done, total)` is called after each day.
    """
    if not 1 <= days <= MAX_DAYS:
        raise InputError(f"The period must be 1 to {MAX_DAYS:,} days, not {days:,}.")
    ledger = Ledger("sacct")
    names = tuple(SACCT_FIELDS.split(","))
    if "SubmitLine" not in _ask("sacct", "--helpformat"):  # to an older sacct, asking is fatal
        names = tuple(name for name in names if name != "SubmitLine")
    layout = Layout(SACCT, names, _DELIMITER, header=names)
    batches = list(read_sacct_table(_slices(names, days, on_slice), layout, ledger))
    hidden = _hidden_jobs({user for rows in batches for user in rows["User"].drop_nulls().unique()})
    if not any(map(len, batches)) and set(ledger.skipped) <= {REPEATED_HEADERS}:
        raise InputError(f"sacct shows no jobs in the last {days:,} days. {hidden or ''}".strip())
    history = sacct_history(batches, None, ledger)
    # These come of asking in slices, and say nothing about the record.
    ours = (REPEATED_HEADERS, REPEATS, OUTDATED)
    skipped = {reason: count for reason, count in history.skipped.items() if reason not in ours}
    return replace(history, skipped=skipped, caveat=hidden)


def _slices(
    names: Sequence[str], days: int, on_slice: Callable[[int, int], None] | None
) -> Iterator[str]:
    # A second ahead, because the end is exclusive. Without --truncate, times are not clipped.
    now = datetime.now(UTC) + timedelta(seconds=1)
    for done in range(1, days + 1):
        end = now - timedelta(days=days - done)
        yield _run(
            "sacct",
            *SACCT_OPTIONS,
            "--local",
            f"--delimiter={_DELIMITER}",
            f"--format={','.join(names)}",
            f"--starttime={end - timedelta(days=1):%Y-%m-%dT%H:%M:%S}",
            f"--endtime={end:%Y-%m-%dT%H:%M:%S}",
            timeout_s=SACCT_TIMEOUT_S,
        )
        if on_slice:
            on_slice(done, days)


def _environment() -> Mapping[str, str]:
    """The user's, less the settings that change what sacct prints. UTC has no clock changes."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SACCT")}
    kept.pop("SLURM_CLUSTERS", None)
    return kept | {"SLURM_TIME_FORMAT": "%s", "TZ": "UTC", "SLURM_BITSTR_LEN": "0"}


def _run(*command: str, timeout_s: int) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=_environment(),
            timeout=timeout_s,
        )
    except FileNotFoundError as error:
        raise InputError(
            f"There is no {command[0]} on this machine's PATH. Give a history file, which this"
            f" saves on a Slurm cluster:\n  {SACCT_COMMAND}"
        ) from error
    except OSError as error:
        raise InputError(f"{command[0]} cannot be run: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise InputError(
            f"{command[0]} gave no answer in {timeout_s} s. Try when the database is less busy."
        ) from error
    # sacct can lose the database in mid-query, say so, and still exit with 0.
    if done.returncode or re.search("error:.*(slurmdbd|database|query)", done.stderr, re.I):
        said = " ".join(done.stderr.strip().splitlines()[-3:]) or f"exit status {done.returncode}"
        raise InputError(f"{command[0]} failed: {said}")
    return done.stdout


def _ask(*command: str) -> str:
    """The output of a command that the history can do without."""
    try:
        return _run(*command, timeout_s=SETTINGS_TIMEOUT_S)
    except InputError:
        return ""


def _hidden_jobs(users_seen: set[str]) -> str | None:
    """A warning, if other users' jobs are kept from this one.

    slurmdbd filters what sacct gets, by PrivateData in slurmdbd.conf. It exempts root, SlurmUser,
    operators and administrators, and shows coordinators their own accounts. PrivateData in
    slurm.conf governs squeue, and counts here only as a hint when slurmdbd's cannot be read.
    """
    import pwd  # not on Windows, where files must still be readable

    uid = os.geteuid()
    if uid == 0:
        return None
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = str(uid)
    _, _, settings = _ask("sacctmgr", "show", "config").partition("SlurmDBD configuration")
    private = _setting("PrivateData", settings)
    if private is not None and "jobs" not in private:
        return None
    level = _ask("sacctmgr", "-nP", "show", "user", f"name={user}", "format=AdminLevel")
    is_slurm_user = (_setting("SlurmUser", settings) or "").endswith(f"({uid})")
    if is_slurm_user or level.startswith(("Operator", "Administrator")):
        return None
    if private is not None:
        return (
            f"PrivateData hides other users' jobs from {user}, so this is only a part of the"
            f" cluster's load, and its waits cannot be explained from it. {_CURE}"
        )
    hinted = "jobs" in (_setting("PrivateData", _ask("scontrol", "show", "config")) or "")
    if hinted or users_seen <= {user}:
        return (
            f"PrivateData probably hides other users' jobs from {user}, so this may be only a part"
            f" of the cluster's load. {_CURE}"
        )
    return None


def _setting(name: str, config: str) -> str | None:
    found = re.search(rf"^{name} *= *(.*?) *$", config, re.MULTILINE)
    return found[1] if found else None
