"""The tree of accounts and users, as Fair Tree sees it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.engine.controller import FLOOR, KEY, SHARES, USERS, Branch
from queuewright.engine.state import NEVER
from queuewright.errors import InputError
from queuewright.model.slurm import Association
from queuewright.records import Table, zeros
from queuewright.simulation.owners import Owner

_MAX_DEPTH = 100


class Tree(NamedTuple):
    branches: Table[Branch]
    tree: NDArray[np.float64]
    leaf_of: list[int]  # by owner
    priority_of: list[float]  # by owner


def tree_of(listed: Sequence[Association], owners: Sequence[Owner]) -> Tree:
    """Accounts and users that are not listed get one share each."""
    known = {(each.account, each.user): each for each in listed}
    names = [(owner.account or "root", owner.user or "") for owner in owners]
    for account, user in names:
        if (account, user) not in known:
            known[account, user] = Association(account, user)
    for each in list(known.values()):
        if (above := each.parent if each.user is None else each.account, None) not in known:
            known[above, None] = Association(above)
    known.pop(("root", None), None)

    children = defaultdict[str, list[Association]](list)
    for each in known.values():
        if each.user is not None or each.shares != "parent":
            children[_sharing_account(each, known)].append(each)

    order, rows = [Association("root")], [(0, 0, 0)]
    for parent, each in enumerate(order):  # which grows, so that siblings are consecutive
        below = children[each.account] if each.user is None else []
        rows += [(parent, len(order), len(order) + len(below))] * len(below)
        order += below
    position = {(each.account, each.user): i for i, each in enumerate(order)}
    if lost := next((name for name in names if name not in position), None):
        raise InputError(f"Account {lost[0]} does not lead up to root.")

    branches, tree = zeros(Branch, len(order)), np.zeros((KEY + 1, len(order)))
    branches["parent"], branches["first_sibling"], branches["end_sibling"] = np.array(rows).T
    branches["ranked_at"] = -NEVER
    # A user with "parent" for shares ranks first in the account, and one with none last.
    shares = np.array([np.inf if each.shares == "parent" else each.shares for each in order])
    tree[SHARES], tree[FLOOR] = np.maximum(shares, 1), np.where(shares == 0, np.inf, 0)
    users = [each.user is not None for each in order] + np.zeros(len(order), int)
    for i in range(len(order) - 1, 0, -1):
        users[rows[i][0]] += users[i]
    tree[USERS] = users
    return Tree(
        branches, tree, [position[name] for name in names], [known[n].priority for n in names]
    )


def _sharing_account(each: Association, known: dict[tuple[str, str | None], Association]) -> str:
    """The nearest account above it that has shares of its own."""
    name = each.parent if each.user is None else each.account
    for _ in range(_MAX_DEPTH):
        if name == "root" or known[name, None].shares != "parent":
            return name
        name = known[name, None].parent
    raise InputError(f"Account {each.account} does not lead up to root.")
