"""What `Limit`s say about jobs of one CPU each, worked out the slow way."""

from typing import NamedTuple


class Ask(NamedTuple):
    user: str
    account: str
    partition: str
    qos: str


def _is_in(scope, ask):
    sets = (scope.users, scope.accounts, scope.partitions, scope.qos)
    return all(not names or name in names for name, names in zip(ask, sets, strict=True))


def holders(limits, ask):
    def is_exempt(limit):
        return ask.partition in limit.exempt.partitions or ask.qos in limit.exempt.qos

    return [limit for limit in limits if _is_in(limit.scope, ask) and not is_exempt(limit)]


def may_start(limits, ask, running):
    for limit in holders(limits, ask):
        counted = sum(
            _is_in(limit.scope, other)
            and all(getattr(other, key) == getattr(ask, key) for key in limit.per)
            for other in running
        )
        if any(most is not None and counted >= most for most in (limit.most.jobs, limit.most.cpus)):
            return False
    return True
