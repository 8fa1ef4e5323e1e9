"""Slurm's spellings of counts, time limits and devices, one value at a time."""

import re
from collections import Counter
from collections.abc import Iterable

from queuewright.errors import InputError
from queuewright.formats.clusters.files import placed
from queuewright.formats.clusters.slurm_conf import Setting
from queuewright.model.cluster import UNTYPED, Node
from queuewright.model.hostlist import natural

_COUNT = re.compile(r"([0-9]{1,12})([kmgtp]?)", re.IGNORECASE)
_DURATION = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9})(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?")


def count(text: str, key: str) -> int:
    """`12`, or `2K` for 2,048."""
    if not (match := _COUNT.fullmatch(text)):
        raise InputError(f"{key} must be a whole number, not {text[:40]!r}.")
    return int(match[1]) << 10 * " kmgtp".index(match[2].lower() or " ")


def seconds(text: str) -> int | None:
    """Of M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. None is unlimited."""
    if text.lower() in ("-1", "infinite", "unlimited", "none"):
        return None
    if not (found := _DURATION.fullmatch(text)):
        raise InputError(f"{text[:80]!r} is not a time such as 90 (minutes), 1:30:00 or 7-0.")
    days, first, second, third = (int(part or 0) for part in found.groups())
    if found[1] or found[4]:
        return ((days * 24 + first) * 60 + second) * 60 + third
    return first * 60 + second


def time_limit_s(setting: Setting) -> int | None:
    """Rounded up to a minute, as Slurm does. None is no limit."""
    with placed(setting.place):
        total_s = seconds(setting.text)
    return total_s and -(-total_s // 60) * 60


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
