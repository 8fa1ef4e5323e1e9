"""Slurm's `--constraint` expressions, as far as they say which nodes a job may use."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

_TOKEN = re.compile(r"[&,|()\[\]]|[^&,|()\[\]\s]+")
_COUNT = re.compile(r"\*\d+&?")


def features_required(constraint: str) -> set[str]:
    """The features that every node which satisfies the constraint is known to have."""
    if "|" in constraint or "*" in constraint:
        return set()
    return {token for token in _TOKEN.findall(constraint) if token not in "&,()[]"}


def satisfying(constraint: str, having: Callable[[str], Mask]) -> Mask:
    """The nodes that satisfy a constraint, given those `having` each feature.

    As in Slurm, `&` and `|` apply from left to right. Brackets and counts also tie a job's
    nodes to each other, which is not modelled: `[a|b]` and `[a*2&b*4]` both mean `a|b`.
    A node may carry the whole expression as a feature, which is how inference records that
    it satisfied one of several.
    """
    whole = having(constraint)
    outer: list[tuple[Mask, bool]] = []
    nodes, either = whole, True
    for token in _TOKEN.findall(_COUNT.sub("|", constraint)):
        if token in "&,|":
            either = token == "|"
        elif token in "([":
            outer.append((nodes, either))
            nodes, either = whole, True
        else:
            operand = nodes if token in ")]" else having(token)
            if token in ")]" and outer:
                nodes, either = outer.pop()
            nodes = nodes | operand if either else nodes & operand
    return nodes | whole
