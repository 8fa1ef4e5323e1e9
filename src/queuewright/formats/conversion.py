"""From the rows of somebody's table to jobs: units, clocks, and what follows from the rest."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod

import polars as pl
import polars.selectors as cs

from queuewright.formats import cells, slurm_values
from queuewright.formats.clock import EARLIEST_UNIX_S, TIMES, Clock, machine_zone
from queuewright.formats.ledger import Ledger
from queuewright.formats.mapping import NUMBERS, Formula, key, parse_mapping, resolve
from queuewright.formats.runs import NO_IDS, with_run_times
from queuewright.formats.sacct_text import STEPS
from queuewright.formats.slurm_values import per_distinct
from queuewright.formats.table import joined
from queuewright.formats.traces.declared import Trace, trace_of
from queuewright.model.history import History

_TEXT = pl.first().str.strip_chars()
_LABELS = {
    "state": cells.state(_TEXT),
    "gpu_type": cells.stated(_TEXT).str.replace_all("|", ",", literal=True),
    **dict.fromkeys(["gpu_type_given", "constraint", "reservation"], cells.stated(_TEXT)),
    **dict.fromkeys(["user", "account", "partition", "qos"], _TEXT),
}
_NO_SIZES = "No column gives the jobs' CPUs or GPUs. Name one, as in --map cpus=width."
_DATE = "[0-9]:[0-9]|[0-9][-/][0-9]"

Stated = Mapping[str, Formula]


def formulas_for(names: Sequence[str], mapping: Stated) -> dict[str, Formula]:
    """The user's word goes before a trace's, and that before the well-known names."""
    taken = {key(formula.columns[0]) for formula in mapping.values()}
    declared = parse_mapping(trace_of(names).mapping).items()
    return resolve(
        names, {t: it for t, it in declared if key(it.columns[0]) not in taken} | {**mapping}
    )


class Conversion:
    """Reads the columns at its `places`. In the rows that it is given, place 3 is named `c3`."""

    def __init__(
        self, names: Sequence[str], mapping: Stated, timezone: str | None, ledger: Ledger
    ) -> None:
        self._mapping, self._ledger = mapping, ledger
        self._trace = trace_of(names)
        if any(Formula(it.columns[:1]).among(self._trace.marks.split()) for it in mapping.values()):
            # The user reads its columns otherwise, so what it says of them does not hold.
            self._trace = Trace("", timezone=self._trace.timezone)
        self._formulas = formulas_for(names, mapping)
        self._place = {key(name): i for i, name in reversed(list(enumerate(names)))}
        self.places = self._places(self._formulas)
        self.label_places = self._places(self._formulas.keys() - NUMBERS)
        self._timezone = timezone or self._trace.timezone
        self._clock = Clock(self._timezone, ledger)
        self._has_dates: bool | None = None

    def _places(self, targets: Iterable[str]) -> list[int]:
        names = (name for target in targets for name in self._formulas[target].columns)
        return sorted({self._place[key(name)] for name in names})

    def history(self, batches: Iterable[pl.DataFrame]) -> History:
        jobs = joined([self._converted(rows) for rows in batches])
        if "job_id" in jobs and not jobs["job_id"].count():
            jobs = jobs.drop("job_id")
        notes = {
            self._trace.note: bool(self._trace.note),
            NO_IDS: "job_id" not in jobs,
            _NO_SIZES: "cpus" not in jobs and "gpus" not in jobs,
        }
        self._ledger.notes += [note for note, applies in notes.items() if applies]
        jobs = self._completed(self._trace.adjust(self._in_seconds(jobs)))
        jobs = self._with_limits(with_run_times(jobs, self._ledger))
        self._note_bare_memory(jobs)
        whole = cs.by_name(set(NUMBERS) - {"gpus"}, require_all=False)
        # A part of a CPU is rounded up, less what floats add to a whole number.
        jobs = jobs.with_columns((pl.col("^cpus$") - 1e-9).ceil())
        jobs = jobs.with_columns(
            whole.cast(pl.Float64).clip(-1e15, 1e15).round().cast(pl.Int64, strict=False)
        )
        is_unix = self._has_dates or (jobs["submit"] >= EARLIEST_UNIX_S).all()
        return self._ledger.history(
            jobs,
            epoch_s=0 if is_unix else None,
            timezone=self._timezone or (machine_zone() if self._has_dates else None) or "UTC",
        )

    def _converted(self, rows: pl.DataFrame) -> pl.DataFrame:
        def sources(target: str) -> list[pl.Series]:
            return [rows[f"c{self._place[key(name)]}"] for name in self._formulas[target].columns]

        if self._has_dates is None and len(rows):
            submit = sources("submit")[0].drop_nulls().head(1000).cast(pl.String)
            self._has_dates = submit.str.contains(_DATE).sum() > len(submit) / 2
        jobs, faults = {"line": rows["line"]}, {}
        for target in self._formulas:
            if target in TIMES and self._has_dates:
                jobs[target] = sources(target)[0].cast(pl.String)
            elif target in NUMBERS:
                unit = target.rpartition("_")[2]
                amounts = [cells.amounts(it, unit, rows, self._ledger) for it in sources(target)]
                jobs |= self._numbers(target, amounts)
                if odd := [it.unreadable for it in amounts if it.unreadable is not None]:
                    faults[f"rows whose `{target}` is not a number"] = pl.any_horizontal(odd)
            else:
                jobs |= _labels(target, sources(target)[0], jobs)
        converted = pl.DataFrame(jobs)
        converted = self._ledger.reject(converted, faults) if faults else converted
        if not self._has_dates:
            return converted
        absent = [name for name in TIMES if name not in converted]
        converted = converted.with_columns(
            *(pl.lit(None, pl.String).alias(name) for name in absent),
            elapsed_s=pl.col("run_s") if "run_s" in converted else pl.lit(None, pl.Int64),
        )
        return self._clock.unix_seconds(converted).drop("elapsed_s", *absent)

    def _numbers(self, target: str, amounts: Sequence[cells.Amounts]) -> dict[str, pl.Series]:
        """Bare numbers of unknown unit get a column of their own, to be judged all together."""
        (bare, spelled, _), *others = amounts
        if target not in (*TIMES, "nice", "site_factor") and (bare == -1).any():
            bare = bare.replace(-1, None)
        if (factor := self._formulas[target].factor) is None:
            spelled = bare.clear(len(bare)) if spelled is None else spelled
            return {target: spelled, f"bare_{target}": bare}
        values = bare * factor if spelled is None else (bare * factor).fill_null(spelled)
        return {target: prod((other.bare for other in others), start=values)}

    def _in_seconds(self, jobs: pl.DataFrame) -> pl.DataFrame:
        submit, times = pl.col("submit"), cs.by_name(TIMES, require_all=False)
        typical, fraction = jobs.select(submit.median(), part=(submit % 1 > 0).mean()).row(0)
        if typical is None:
            return jobs
        all_days = jobs.select(submit.is_between(33_000, 55_000).all()).item()
        if all_days and fraction > 0.5 and "submit" not in self._mapping:
            raise self._ledger.error(
                f"A time such as {typical:.3f} may be seconds, or a spreadsheet's count of days."
                " Save dates as 2025-01-31T13:00:00, or for seconds name the column with --map."
            )
        per_second = next((10**n for n in (9, 6, 3) if typical >= EARLIEST_UNIX_S * 10**n), 1)
        jobs = jobs.with_columns(times / per_second) if per_second > 1 else jobs
        # For "never", programs write 0, -1 or the first day of 1970 in some zone.
        later = times - cs.by_name("submit")
        never_s = 86_400 if typical >= EARLIEST_UNIX_S else 0
        return jobs.with_columns(
            pl.when((later > never_s) | (later >= submit)).then(later).name.keep()
        )

    def _completed(self, jobs: pl.DataFrame) -> pl.DataFrame:
        """With `start`, `end` and `run_s`, each from the others where the table lacks it."""
        submit, start, end, run_s = map(pl.col, ("submit", "start", "end", "run_s"))
        given = set(jobs.columns)
        if "job_id" in given:
            job_id = pl.col("job_id")
            steps = jobs["job_id"].str.contains(r"^[0-9_]+\.(batch|extern|[0-9]+)$")
            if steps.any():
                of_a_job = job_id.str.extract("^([^.]*)").is_in(job_id.implode())
                jobs = self._ledger.skip(jobs, {STEPS: pl.lit(steps) & of_a_job})
        absent = {"start", "end", "run_s"} - given
        jobs = jobs.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)
        if "start" in absent:
            jobs = jobs.with_columns(
                start=submit + pl.col("wait_s") if "wait_s" in given else end - run_s
            )
        if "end" in absent:
            return jobs.with_columns(end=start + run_s)
        # Our own run time leaves out suspensions. Another's is trusted less than its times.
        source = self._formulas.get("run_s")
        if source and "run_s" not in self._mapping and key(source.columns[0]) != key("run_s"):
            so_far = pl.when(start.is_not_null()).then(run_s)
            return jobs.with_columns(run_s=(end - start).fill_null(so_far))
        return jobs

    def _with_limits(self, jobs: pl.DataFrame) -> pl.DataFrame:
        """Slurm counts limits in minutes, and most others in seconds. The run times tell which."""
        if "bare_limit_s" not in jobs or not jobs["bare_limit_s"].count():
            return jobs
        bare, name = pl.col("bare_limit_s"), self._formulas["limit_s"].columns[0]
        overran = jobs.select((pl.col("run_s") > 1.5 * bare).filter(bare > 0).mean()).item() or 0
        unit, factor, why = ("minutes", 60, "many") if overran > 0.1 else ("seconds", 1, "few")
        self._ledger.notes.append(
            f"Time limits state no unit, and were read as {unit}, since {why} jobs ran far past"
            f" them in seconds. To state it, give --map limit_s={name}*{factor}."
        )
        return jobs.with_columns(pl.col("limit_s").fill_null(bare * factor))

    def _note_bare_memory(self, jobs: pl.DataFrame) -> None:
        if "bare_mem_mb" in jobs and (jobs["bare_mem_mb"] > 0).any():
            name = self._formulas["mem_mb"].columns[0]
            self._ledger.notes.append(
                f"Memory without a unit was not read. If it is GB, give --map mem_mb={name}*1024."
            )


def _labels(target: str, text: pl.Series, jobs: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    if target == "job_id":
        return {target: text.cast(pl.String).str.strip_chars()}
    if target == "node_list":
        return {target: cells.host_list(text.cast(pl.String))}
    if text.dtype != pl.Categorical:
        text = text.cast(pl.String).cast(pl.Categorical)
    if target == "tres":  # it comes last, and gives what no other column does
        sizes = per_distinct(text, **slurm_values.tres(_TEXT))
        sizes = sizes.rename({"gpu_type": "gpu_type_given"})
        return {size.name: size for size in sizes.drop("has_shards") if size.name not in jobs}
    if target == "exclusive":
        return per_distinct(text, exclusive=cells.is_true(_TEXT)).to_dict()
    if target in _LABELS:
        return per_distinct(text, **{target: _LABELS[target].cast(pl.Categorical)}).to_dict()
    return {target: text}
