"""Ask the cluster's own sacct for its history."""

import math
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.clock import check_zone, machine_zone
from queuewright.formats.layout import Layout
from queuewright.formats.ledger import (
    SACCT_COMMAND,
    SACCT_FIELDS,
    SACCT_OPTIONS,
    Ledger,
    NoJobsError,
)
from queuewright.formats.period import Moment, bounds, within
from queuewright.formats.runs import REPEATS
from queuewright.formats.sacct import OUTDATED, sacct_history
from queuewright.formats.sacct_text import SACCT, read_sacct_table
from queuewright.formats.site import complete_until
from queuewright.formats.table import REPEATED_HEADERS
from queuewright.model.history import JOB_SCHEMA, History

DEFAULT_DAYS, MAX_DAYS = 90, 7_300
SACCT_TIMEOUT_S = 600
SETTINGS_TIMEOUT_S = 30
_DAY_S, _OVERLAP_S = 86_400, 12 * 3600
_DELIMITER = "\x1f"
_CURE = "Run this as root or as a Slurm operator, or have one of them save the history."


def read_live_history(
    *,
    days: int = DEFAULT_DAYS,
    since: Moment | None = None,
    until: Moment | None = None,
    timezone: str | None = None,
    on_slice: Callable[[int, int], None] | None = None,
) -> History:
    """Every user's jobs of the last `days`, asked for a day at a time to spare the database.

    With `since` or `until`, it is the jobs submitted in that period, by default one of `days`.
    `on_slice(done, total)` is called after each day.
    """
    check_zone(timezone)
    first, last = bounds(since, until, 0, timezone or machine_zone() or "UTC")
    if since is not None:
        days = math.ceil((time.time() - first) / _DAY_S)
    elif until is not None:
        days += max(math.ceil((time.time() - last) / _DAY_S), 0)
    return within(_last_days(days, timezone, on_slice), since, until)


def read_what_is_new(
    site: Path, timezone: str | None = None, on_slice: Callable[[int, int], None] | None = None
) -> tuple[History, int]:
    """All that sacct has had since the site's last import, and the time up to which it was asked.

    The last hours are asked for again, as a record may reach the database late.
    """
    check_zone(timezone)
    now, known = int(time.time()), complete_until(site)
    days = DEFAULT_DAYS if known is None else math.ceil((now - known + _OVERLAP_S) / _DAY_S)
    try:
        return _last_days(min(max(days, 1), MAX_DAYS), timezone, on_slice), now
    except NoJobsError:
        if known is None:
            raise
        return History(JOB_SCHEMA.to_frame(), source="sacct"), now  # a quiet night is no fault


def _last_days(
    days: int, timezone: str | None, on_slice: Callable[[int, int], None] | None
) -> History:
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
        raise NoJobsError(f"sacct shows no jobs in the last {days:,} days. {hidden or ''}".strip())
    history = sacct_history(batches, timezone, ledger)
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
            f"PrivateData hides other users' jobs from `{user}`, so this is only a part of the"
            f" cluster's load, and its waits cannot be explained from it. {_CURE}"
        )
    hinted = "jobs" in (_setting("PrivateData", _ask("scontrol", "show", "config")) or "")
    if hinted or users_seen <= {user}:
        return (
            f"PrivateData probably hides other users' jobs from `{user}`, so this may be only a"
            f" part of the cluster's load. {_CURE}"
        )
    return None


def _setting(name: str, config: str) -> str | None:
    found = re.search(rf"^{name} *= *(.*?) *$", config, re.MULTILINE)
    return found[1] if found else None
