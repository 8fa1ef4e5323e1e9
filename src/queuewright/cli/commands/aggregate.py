"""`qw aggregate`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from queuewright.cli.app import app
from queuewright.cli.options import OUTPUT, Common, check_output
from queuewright.errors import InputError


@app.command(sort_key=20)
def aggregate(
    jobs: Path,
    /,
    *,
    pool: int | None = None,
    mode: Literal["fair", "weighted", "guaranteed", "throughput"] | None = None,
    target: str | None = None,
    output: Annotated[tuple[Path, ...], OUTPUT, Parameter(show_default=False)] = (),
    shrink: float | None = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    common: Common = Common(),
) -> None:
    """Simulate training jobs that share a switch's aggregators, and plan their regions.

    Args:
        jobs: A TOML file of jobs, such as examples/jobs.toml.
        pool: The switch's aggregators, in place of the file's number.
        mode: How to divide them. By default fair, or what the jobs' weights and minimums ask for.
        target: Find the smallest pool with this share of an unlimited pool's throughput, as in 97%.
        output: A .html file for the chart, or a .json file for the plan. Give it twice for both.
        shrink: Divide gradients and computing times by this, to finish sooner. 1 runs them whole.
        seed: For computing times, losses and ATP's rehash.
    """
    for path in output:
        if path.suffix.lower() not in (".html", ".json"):
            raise InputError(f"{path}: End the name in .html for the chart, or .json for the plan.")
        check_output(path, jobs)
    pages = [path for path in output if path.suffix.lower() == ".html"]
    share = None if target is None else _share(target)
    with common.working() as stage:
        from queuewright.aggregation.study import Experiment, study
        from queuewright.cli.results.aggregate import of_study
        from queuewright.formats.aggregation_toml import read_jobs, write_plan
        from queuewright.report.aggregation import write_page

        file = read_jobs(jobs)
        pool = file.pool if pool is None else pool
        if pool is None and share is None:
            raise InputError(f"{jobs} has no pool. Give --pool 1200, or --target 97% to find one.")
        experiment = Experiment(file.jobs, file.network, seed, shrink, common.workers)
        found = study(experiment, pool, mode, target=share, curve=bool(pages), stage=stage)
        for path in output:
            if path in pages:
                write_page(found, jobs.name, path)
            else:
                write_plan(found, path)
    common.show(of_study(found, output))


def _share(target: str) -> float:
    match = re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*(%?)\s*", target)
    share = float(match[1]) / (100 if match[2] else 1) if match else 0
    if not 0 < share <= 1:
        raise InputError(f"--target takes a percentage up to 100, such as 97%, not {target!r}.")
    return share
