"""Single values, as slurm.conf and sacctmgr spell them."""

import re

from queuewright.errors import InputError
from queuewright.model.bounds import MAX_SETTING
from queuewright.model.slurm import PreemptMode

UINT32 = 2**32 - 1
_TRES = re.compile(r"([^=]+)=(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)([kmgtp]?)")


def items(text: str) -> list[str]:
    return [item for piece in text.split(",") if (item := piece.strip())]


def words(text: str) -> frozenset[str]:
    return frozenset(items(text.lower()))


def whole(text: str, least: int = 0, most: int = UINT32) -> int:
    # A column with gaps passes through pandas as floats.
    found = re.fullmatch(r"(-?[0-9]{1,18})(?:\.0+)?", text)
    if not found or not least <= int(found[1]) <= most:
        raise InputError(f"{text[:80]!r} is not a whole number from {least:,} to {most:,}.")
    return int(found[1])


def factor(text: str) -> float:
    if not re.fullmatch(r"(?i)([0-9]{1,6}(\.[0-9]*)?|\.[0-9]+)(e[-+]?0?[0-9])?", text):
        raise InputError(f"{text[:80]!r} is not a number such as 0.5.")
    return float(text)


def yes(text: str) -> bool:
    if text.lower() not in ("yes", "true", "up", "1", "no", "false", "down", "0"):
        raise InputError(f"{text[:80]!r} is neither YES nor NO.")
    return text.lower() in ("yes", "true", "up", "1")


def clock(total_s: int) -> str:
    minutes, second = divmod(total_s, 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}-{hours % 24:02}:{minute:02}:{second:02}"


def preempt_mode(text: str) -> PreemptMode:
    modes = words(text)
    if not modes <= {
        "off",
        "cluster",
        "requeue",
        "cancel",
        "suspend",
        "gang",
        "within",
        "priority",
    }:
        raise InputError(f"{text[:80]!r} is not a mode such as OFF, REQUEUE or CANCEL.")
    return "requeue" if "requeue" in modes else "cancel" if "cancel" in modes else "off"


def other_preempt_modes(text: str) -> list[str]:
    """The whole of `text`, if `preempt_mode` cannot express it."""
    return [text] if words(text) - {"off", "cluster", "requeue", "cancel"} else []


def is_modelled(tres: str) -> bool:
    return tres in ("cpu", "mem", "node", "gres/gpu") or tres.startswith("gres/gpu:")


def amounts(text: str) -> dict[str, int]:
    """Of `cpu=64,mem=1T`. An amount of -1 has been cleared."""
    return {tres: round(number * unit) for tres, number, unit in _tres(text) if number >= 0}


def weights(text: str) -> dict[str, float]:
    """Of `CPU=1,Mem=0.25G`, where the unit is that of the resource: 0.25 for each GB."""
    return {
        tres: number / unit
        for tres, number, unit in _tres(text)
        if is_modelled(tres) and number >= 0
    }


def other_weights(text: str) -> list[str]:
    kept = weights(text)
    return [f"{tres}={number:g}" for tres, number, _ in _tres(text) if number and tres not in kept]


def _tres(text: str) -> list[tuple[str, float, float]]:
    """Each TRES, its number, and the size of its unit. Memory is in MB."""
    parsed = []
    for item in items(text.strip('"').lower()):
        if not (found := _TRES.fullmatch(item)):
            raise InputError(f"{item[:80]!r} is not like cpu=64, mem=500G or gres/gpu=8.")
        tres, number, suffix = found[1].strip(), float(found[2]), found[3]
        unit = 1024.0 ** ("kmgtp".index(suffix) + (-1 if tres == "mem" else 1)) if suffix else 1
        if abs(number) * max(unit, 1 / unit) > MAX_SETTING // 60:
            raise InputError(f"{item[:80]!r} is too large.")
        parsed.append((tres, number, unit))
    return parsed
