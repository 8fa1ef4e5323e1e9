"""Which columns of somebody's table give which of ours: well-known names, or a short mapping."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple, Self

from queuewright.errors import InputError
from queuewright.model.history import JOB_SCHEMA

TARGETS = (*JOB_SCHEMA, "wait_s", "tres")
"""What a table can give. `wait_s` stands in for `start`, and `tres`, Slurm's list, for sizes."""
NUMBERS = ("wait_s", *(name for name, dtype in JOB_SCHEMA.items() if dtype.is_numeric()))


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """`Run time (s)`, `run_time_s` and `RunTimeS` are one column."""
    if name.lower() in ("runs", "waits", "limits"):  # plurals, and not seconds
        return f"{name.lower()}_"
    return re.sub(r"[\W_]", "", name).lower()


class Formula(NamedTuple):
    """A product of columns, such as `gpus_per_node*nodes` or `cpu_milli/1000`."""

    columns: tuple[str, ...]
    factor: float | None = 1
    """None where the name does not tell the unit."""

    @classmethod
    def of(cls, text: str) -> Self:
        number = r"\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*"
        divided = re.fullmatch(f"(.*)/{number}", text)
        terms = [term.strip() for term in (divided[1] if divided else text).split("*")]
        columns = tuple(term for term in terms if not re.fullmatch(number, term))
        divisor = float(divided[2]) if divided else 1
        if not (columns and all(map(key, columns)) and divisor):
            raise InputError(f"{text!r} is not a column, or a product such as minutes*60.")
        return cls(columns, prod(float(term) for term in terms if term not in columns) / divisor)

    def among(self, names: Collection[str]) -> bool:
        return {*map(key, self.columns)} <= {*map(key, names)}


def parse_mapping(mapping: str | Mapping[str, str] | None) -> dict[str, Formula]:
    """From `submit=queued_at,run_s=minutes*60`, or a dictionary of the same."""
    if isinstance(mapping, str):
        pairs = [item.partition("=")[::2] for item in mapping.split(",") if item.strip()]
    else:
        pairs = list((mapping or {}).items())
    formulas = {}
    for name, text in pairs:
        if (target := name.strip().lower()) not in TARGETS or not text:
            raise InputError(
                f"A mapping is like submit=queued_at,run_s=minutes*60, and {name.strip()!r} does"
                f" not fit. Before each = stands one of: {', '.join(TARGETS)}."
            )
        formula = formulas[target] = Formula.of(text)
        if target not in NUMBERS and formula != Formula(formula.columns[:1]):
            raise InputError(f"`{target}` is text, so map it to one column, and not to {text!r}.")
    return formulas


def _any(texts: str) -> list[Formula]:
    return [Formula.of(text) for text in texts.split()]


def _measured(names: str, units: Mapping[str, float], bare: float | None) -> list[Formula]:
    """Each name with each unit after it, and then with none."""
    each = [(f"_{unit}", factor) for spelled, factor in units.items() for unit in spelled.split()]
    return [Formula((n + unit,), f) for unit, f in [*each, ("", bare)] for n in names.split()]


def _times(verbs: str) -> list[Formula]:
    forms = ("{}", "{}_time", "{}_at", "time_{}", "{}_timestamp", "{}_ts", "{}_date", "{}_time_s")
    return [Formula((form.format(verb),)) for verb in verbs.split() for form in forms]


def _counts(things: str) -> list[Formula]:
    given = ("{}s", "alloc_{}s", "{}s_alloc", "num_{}s", "num_{}", "{}_num", "n_{}s", "{}_count")
    asked = ("req_{}s", "{}s_req", "requested_{}s", "{}s_requested", "{}_request")
    return [Formula((form.format(it),)) for form in (*given, *asked) for it in things.split()]


def _per_node(things: str) -> list[Formula]:
    nodes = [formula.columns[0] for formula in _counts("node")]
    return [Formula((f"{it}_per_node", count)) for it in things.split() for count in nodes]


_SECONDS = {"s sec secs seconds": 1, "min mins minutes": 60, "h hr hrs hours": 3600, "ms": 0.001}
_MEGABYTES = {"mb mib": 1, "gb gib": 1024, "kb kib": 2**-10, "bytes": 2**-20}

# Our own name comes first. `walltime` is left out: to PBS it is the limit, to others the run time.
WELL_KNOWN: Mapping[str, list[Formula]] = {
    "job_id": _any("job_id job_id_raw job_number id job"),
    "user": _any("user user_name user_id owner uid"),
    "account": _any("account account_name project group organization team"),
    "partition": _any("partition partition_name queue queue_name"),
    "qos": _any("qos"),
    "name": _any("name job_name"),
    "state": _any("state job_state status job_status"),
    "reason": _any("reason"),
    "submit": _times("submit submitted submission arrival creation created queued"),
    "eligible": _times("eligible"),
    "start": _times("start started begin scheduled"),
    "end": _times("end ended finish finished completion completed"),
    "wait_s": _measured("wait wait_time waiting_time queue_wait", _SECONDS, 1),
    "run_s": _measured("run run_time duration elapsed elapsed_time", _SECONDS, 1),
    "limit_s": _measured("limit time_limit requested_time req_walltime", _SECONDS, None)
    + _any("time_limit_raw*60"),
    "nodes": _counts("node"),
    "min_nodes": _any("min_nodes"),
    "cpus": _counts("cpu core proc processor slot")
    + _any("cpu_milli/1000 cpu")
    + _per_node("cpus"),
    "mem_mb": _measured("mem memory req_mem", _MEGABYTES, None),
    "gpus": _counts("gpu") + _per_node("gpus") + _any("gpu"),
    "gpu_type": _any("gpu_type gpu_model"),
    "constraint": _any("constraint constraints"),
    "exclusive": _any("exclusive"),
    "reservation": _any("reservation"),
    "nice": _any("nice"),
    "site_factor": _any("site_factor"),
    "gpu_type_given": _any("gpu_type_given"),
    "node_list": _any("node_list host_list"),
    "tres": _any("alloc_tres req_tres tres"),
}


def resolve(names: Collection[str], stated: Mapping[str, Formula]) -> dict[str, Formula]:
    """The formula of each target that the columns give. One that is `stated` has no other use."""
    found = {target: formula for target, formula in stated.items() if formula.among(names)}
    taken = {key(formula.columns[0]) for formula in found.values()}
    free = {*map(key, names)} - taken
    for target, formulas in WELL_KNOWN.items():
        if target not in found:
            fitting = (it for it in formulas if free.issuperset(map(key, it.columns)))
            if formula := next(fitting, None):
                found[target] = formula
    return found
