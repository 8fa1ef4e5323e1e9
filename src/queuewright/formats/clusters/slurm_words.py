"""Slurm's spellings of counts, time limits and devices, one value at a time."""

import re
from collections import Counter
from collections.abc import Iterable

from queuewright.errors import InputError
from queuewright.formats.clusters.slurm_conf import Setting
from queuewright.model.cluster import UNTYPED, Node
from queuewright.model.hostlist import natural

_COUNT = re.compile(r"([0-9]{1,12})([kmgtp]?)", re.IGNORECASE)
_TIME = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,6}){0,2})")


def count(text: str, key: str) -> int:
    """`12`, or `2K` for 2,048."""
    if not (match := _COUNT.fullmatch(text)):
        raise InputError(f"{key} must be a whole number, not {text[:40]!r}.")
    return int(match[1]) << 10 * " kmgtp".index(match[2].lower() or " ")


def time_limit_s(setting: Setting) -> int | None:
    """`M`, `M:S`, `H:M:S` or `D-H[:M[:S]]`, rounded up to a minute. None is no limit."""
    if setting.text.upper() in ("INFINITE", "UNLIMITED", "NONE", "-1"):
        return None
    if not (match := _TIME.fullmatch(setting.text)):
        raise InputError(
            f"{setting.place}: {setting.text[:40]!r} is not a time like 90, 12:00:00 or 2-0."
        )
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return int(match[1] or 0) * 86_400 - -seconds // 60 * 60


def gpus_in(gres: str) -> dict[str, int]:
    """By type, from `gpu:a100:2(S:0-1),gpu:1g.5gb:7,mps:200`. Slurm counts a MIG slice as one."""
    gpus: Counter[str] = Counter()
    for item in re.sub(r"\([^()]*\)", "", gres).split(","):
        name, *words = item.strip().split(":")
        words = [word for word in words if word.lower() != "no_consume"]
        if name.lower() == "gpu":
            number = words.pop() if words and _COUNT.fullmatch(words[-1]) else "1"
            if len(words) > 1:
                raise InputError(f"Gres must be like gpu:a100:4, not {item[:40]!r}.")
            gpus[words[0] if words else UNTYPED] += count(number, "Gres")
    return dict(+gpus)


def words_in(text: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, text.split(","))))


def as_slurm_offers(weighted: Iterable[tuple[int, Node]]) -> list[Node]:
    """The lowest Weight first, and then by name."""
    return [node for _, node in sorted(weighted, key=lambda it: (it[0], natural(it[1].name)))]
