"""One table of the slurm.conf keys that a replay models, for reading and for writing them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

from queuewright.errors import InputError
from queuewright.formats.clusters.files import placed
from queuewright.formats.clusters.slurm_words import seconds
from queuewright.formats.slurm_settings import values
from queuewright.formats.slurm_settings.values import UINT32, clock, items, whole, words
from queuewright.model.slurm import Priority, Slurm

Part = Literal["priority", "backfill", "preemption"]

_WEIGHTS = {
    "Age": "age",
    "Assoc": "association",
    "Fairshare": "fairshare",
    "JobSize": "size",
    "Partition": "partition",
    "QOS": "qos",
}
_SWITCHES = {"small_relative_to_time": "size_relative_to_time", "max_tres": "bill_largest"}
_RAW = {
    "no_normal_assoc": "association",
    "no_normal_part": "partition",
    "no_normal_qos": "qos",
    "no_normal_tres": "tres",
}
_MODELLED_FLAGS = {*_SWITCHES, *_RAW, "no_normal_all", "fair_tree"}
_EMPTY = '""'  # Slurm refuses a key with nothing after it
_MONTH_MIN = 30 * 1440
_FOREVER_S = 20_000 * 86_400


@dataclass(frozen=True)
class Key:
    name: str
    part: Part
    read: Callable[[str], Mapping[str, Any]]
    """The fields of the part that a text sets."""
    write: Callable[[Any], str]
    """The text for a part."""
    left_out: Callable[[str], list[str]] = lambda _: []
    """What of a text the fields cannot express."""

    @property
    def is_option(self) -> bool:
        """Whether it belongs in SchedulerParameters."""
        return self.name.islower()

    def applied(self, slurm: Slurm, text: str) -> Slurm:
        return replace(slurm, **{self.part: replace(getattr(slurm, self.part), **self.read(text))})


def _field(
    name: str, part: Part, field: str, read: Callable[[str], Any], write: Callable[[Any], str]
) -> Key:
    return Key(name, part, lambda text: {field: read(text)}, lambda it: write(getattr(it, field)))


def _number(
    name: str, part: Part, field: str, least: int = 0, most: int = UINT32, unit: int = 1
) -> Key:
    return _field(
        name, part, field, lambda text: whole(text, least, most) * unit, lambda n: f"{n / unit:.0f}"
    )


def _minutes(name: str, field: str, unlimited_s: int, least_s: int) -> Key:
    def read(text: str) -> int:
        total_s = seconds(text)
        return unlimited_s if total_s is None else max(least_s, -(-total_s // 60) * 60)

    return _field(name, "priority", field, read, lambda total_s: clock(total_s // 60 * 60))


def _choice(name: str, part: Part, field: str, choices: Mapping[str, object]) -> Key:
    texts = {value: text for text, value in choices.items()}
    return _field(name, part, field, lambda text: _chosen(text, choices), texts.__getitem__)


def _chosen(text: str, choices: Mapping[str, Any]) -> Any:
    if text.lower() not in choices:
        raise InputError(f"{text[:80]!r} is not one of {', '.join(choices)}.")
    return choices[text.lower()]


def _read_flags(text: str) -> dict[str, object]:
    flags = words(text)
    raw = frozenset(factor for flag, factor in _RAW.items() if flags & {flag, "no_normal_all"})
    return {field: flag in flags for flag, field in _SWITCHES.items()} | {"raw": raw}


def _write_flags(priority: Priority) -> str:
    flags = [flag for flag, field in _SWITCHES.items() if getattr(priority, field)]
    flags += [flag for flag, factor in _RAW.items() if factor in priority.raw]
    return ",".join(flags).upper()


def _other_flags(text: str) -> list[str]:
    return [flag.upper() for flag in sorted(words(text) - _MODELLED_FLAGS)]


def _read_type(text: str) -> Mapping[str, object]:
    basic: dict[str, object] = {"tres": {}, **dict.fromkeys(_WEIGHTS.values(), 0)}
    return dict(_chosen(text, {"priority/basic": basic, "priority/multifactor": {}}))


def _write_type(priority: Priority) -> str:
    weighted = any(getattr(priority, field) for field in (*_WEIGHTS.values(), "tres"))
    return "priority/multifactor" if weighted else "priority/basic"


def _write_tres(weights: Mapping[str, float]) -> str:
    return ",".join(
        f"{tres}={weight}".removesuffix(".0") for tres, weight in sorted(weights.items())
    )


def _read_interval(text: str) -> Mapping[str, object]:
    return {"enabled": False} if text == "-1" else {"interval_s": whole(text, 1, 10_800)}


# The bounds are Slurm's. PriorityType may clear the weights, so it comes after them.
_KEYS = (
    *(_number(f"PriorityWeight{name}", "priority", field) for name, field in _WEIGHTS.items()),
    replace(
        _field("PriorityWeightTRES", "priority", "tres", values.weights, _write_tres),
        left_out=values.other_weights,
    ),
    Key("PriorityType", "priority", _read_type, _write_type),
    Key("PriorityFlags", "priority", _read_flags, _write_flags, _other_flags),
    _minutes("PriorityMaxAge", "max_age_s", unlimited_s=_FOREVER_S, least_s=1),
    _minutes("PriorityDecayHalfLife", "half_life_s", unlimited_s=0, least_s=0),
    _minutes("PriorityCalcPeriod", "calc_period_s", unlimited_s=_FOREVER_S, least_s=60),
    _field(
        "PriorityFavorSmall",
        "priority",
        "favor_small",
        values.yes,
        lambda on: "YES" if on else "NO",
    ),
    _choice(
        "SchedulerType", "backfill", "enabled", {"sched/backfill": True, "sched/builtin": False}
    ),
    Key("bf_interval", "backfill", _read_interval, lambda loop: str(loop.interval_s)),
    _number("bf_window", "backfill", "window_s", 1, _MONTH_MIN, unit=60),
    _number("bf_resolution", "backfill", "resolution_s", 1, 3600),
    _number("bf_max_job_test", "backfill", "max_job_test", 1, 1_000_000),
    _number("bf_max_job_start", "backfill", "max_job_start", 0, 10_000),
    *(
        _number(f"bf_max_job_{each}", "backfill", f"max_job_{each}")
        for each in ("user", "part", "user_part", "assoc")
    ),
    _number("bf_job_part_count_reserve", "backfill", "job_part_count_reserve", 0, 100_000),
    _number("bf_min_age_reserve", "backfill", "min_age_reserve_s", 0, _MONTH_MIN * 60),
    _number("bf_min_prio_reserve", "backfill", "min_prio_reserve"),
    _choice(
        "PreemptType",
        "preemption",
        "by",
        {"preempt/none": "none", "preempt/partition_prio": "partition", "preempt/qos": "qos"},
    ),
    replace(
        _field("PreemptMode", "preemption", "mode", values.preempt_mode, str.upper),
        left_out=values.other_preempt_modes,
    ),
    _field("PreemptExemptTime", "preemption", "exempt_s", lambda text: seconds(text) or 0, clock),
    _number("requeue_delay", "preemption", "requeue_delay_s"),
)
KEYS = {key.name.lower(): key for key in _KEYS}


def with_setting(slurm: Slurm, line: str) -> Slurm:
    """`slurm` with a change such as `PriorityWeightAge=5000` or `bf_window=4320`.

    `SchedulerParameters=` may list several options, and leaves the others as they are.
    """
    name, equals, text = (part.strip() for part in line.partition("="))
    if name.lower() == "schedulerparameters" and items(text):
        for option in items(text):
            slurm = _with_key(slurm, *option.partition("="))
        return slurm
    return _with_key(slurm, name, equals, text)


def _with_key(slurm: Slurm, name: str, equals: str, text: str) -> Slurm:
    if not (key := KEYS.get(name.strip().lower())):
        close = get_close_matches(name[:80].lower(), KEYS, n=1, cutoff=0.8)
        names = ", ".join(KEYS[known].name for known in close or KEYS)
        cure = f"Did you mean {names}?" if close else f"These are: {names}."
        raise InputError(f"{name[:80]!r} is not a setting that a replay models. {cure}")
    if not equals:
        example = key.write(getattr(slurm, key.part))
        raise InputError(f"{key.name} needs a value, as in {key.name}={example}.")
    with placed(key.name):
        if left_out := key.left_out(text := text.strip().strip('"')):
            raise InputError(f"A replay does not model {', '.join(left_out)[:80]}.")
        return key.applied(slurm, text)


def conf_lines(slurm: Slurm, since: Slurm) -> list[str]:
    """The global keys in which `slurm` differs from `since`, as lines of slurm.conf.

    A line of SchedulerParameters or PriorityFlags lacks what is not modelled, and the former
    lacks what is unchanged: merge them into the site's own.
    """
    lines: list[str] = []
    options: list[str] = []
    for key in _KEYS:
        text = key.write(getattr(slurm, key.part))
        if text != key.write(getattr(since, key.part)):
            (options if key.is_option else lines).append(f"{key.name}={text or _EMPTY}")
    return lines + [f"SchedulerParameters={','.join(options)}"] * bool(options)
