"""`JOBS.toml`, the jobs that share a switch, and the plan that is written for its controller."""

import json
import os
import re
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from queuewright.aggregation.setting import MAX_JOBS, MODELS, Job, Network, check_sharing
from queuewright.aggregation.study import Study
from queuewright.errors import InputError
from queuewright.formats.clusters.files import placed, text_of
from queuewright.formats.output import atomic_output

PLAN_VERSION = 1
_MAX_CHARS = 10**6
_EXAMPLE = '\n  pool = 1200\n  [[jobs]]\n  model = "resnet50"\n  workers = 8'

_T = TypeVar("_T")


class JobsFile(NamedTuple):
    jobs: list[Job]
    network: Network
    pool: int | None


def read_jobs(path: str | os.PathLike[str]) -> JobsFile:
    text = text_of(path)
    with placed(os.fspath(path)):
        if len(text) > _MAX_CHARS:
            raise InputError(f"It is larger than {_MAX_CHARS // 10**6} MB.")
        try:
            document = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not TOML: {error}. Begin like this:{_EXAMPLE}") from error
        _check_keys(document, ["pool", "network", "jobs"])
        tables = document.get("jobs")
        if not (tables and isinstance(tables, list)):
            raise InputError(f"It has no [[jobs]]. Begin like this:{_EXAMPLE}")
        with placed("network"):
            network = _built(Network, _table(document.get("network", {}), Network))
        with placed("pool"):
            pool = _built(int, document["pool"]) if "pool" in document else None
        jobs = _jobs(tables)
        check_sharing(jobs, pool or 0)
    return JobsFile(jobs, network, pool)


def _jobs(tables: list[Any]) -> list[Job]:
    if len(tables) > MAX_JOBS:
        raise InputError(f"It has {len(tables):,} jobs, and the limit is {MAX_JOBS}.")
    given = [str(table.get("id")) for table in tables if isinstance(table, dict)]
    free_ids = (number for number in range(1, 2 * MAX_JOBS) if str(number) not in given)
    jobs = []
    for number, table in enumerate(tables, 1):
        with placed(f"jobs #{number}"):
            values = _table(table, Job, "model")
            if "model" in values:
                values = _model(values.pop("model")) | values
            jobs.append(_built(Job, values if "id" in values else values | {"id": next(free_ids)}))
    return jobs


def _model(name: object) -> dict[str, Any]:
    key = re.sub(r"[\W_]", "", str(name)).lower()
    if key not in MODELS:
        raise InputError(
            f"There is no model {name!r}. Choose from {', '.join(MODELS)},"
            " or give gradient_mb and compute_ms instead."
        )
    return {"name": key, **MODELS[key]}


def _table(value: object, kind: type[Job | Network], *extra: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError("It must be a table of keys and values.")
    _check_keys(value, [*extra, *(field.name for field in fields(kind))])
    return value


def _check_keys(table: dict[str, Any], known: list[str]) -> None:
    for key, value in table.items():
        if key not in known:
            raise InputError(f"There is no key {key!r}. Choose from {', '.join(known)}.")
        if isinstance(value, bool):
            raise InputError(f"{key} cannot be true or false.")


def _built(kind: type[_T], value: object) -> _T:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ").removesuffix(".")
        raise InputError(": ".join([*map(str, fault["loc"]), f"{cause}."])) from error


def plan_document(study: Study) -> dict[str, object]:
    return {
        "format": "queuewright-aggregation-plan",
        "version": PLAN_VERSION,
        "pool": study.pool,
        "mode": study.mode,
        "regions": [
            region._asdict() | {"name": job.name}
            for job, region in zip(study.experiment.jobs, study.plan, strict=True)
        ],
    }


def write_plan(study: Study, path: Path) -> None:
    with atomic_output(path) as draft:
        draft.write_text(json.dumps(plan_document(study), indent=2) + "\n", encoding="utf-8")
