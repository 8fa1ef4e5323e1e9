"""What was read, left out and assumed, so that every row of the source is accounted for."""

import polars as pl

from queuewright.analysis.causes import LEAST_OUTAGE_S
from queuewright.analysis.study import Study
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.report.words import counted, day, duration
from queuewright.simulation.columns import takes_part
from queuewright.simulation.encode import DEFAULT_LIMIT_S
from queuewright.simulation.schedule import Schedule

_REASONS_SHOWN = 3


def of_reading(history: History) -> list[str]:
    skipped = "; ".join(f"{reason} ({count:,})" for reason, count in history.skipped.items())
    kept = counted(len(history.jobs), "job")
    read = f"{kept} kept of {counted(history.rows_read, 'row')} in {history.source}."
    caveat = [history.caveat] if history.caveat else []
    return [*caveat, f"{read} Skipped: {skipped}." if skipped else read, *history.notes]


def of_replay(schedule: Schedule) -> list[str]:
    history, cluster = schedule.history, schedule.cluster
    never_started = history.jobs["run_s"].null_count()
    sized = int(takes_part(history.jobs).sum())
    sizeless = len(history.jobs) - never_started - sized
    extra = len(schedule.jobs) + len(schedule.never_fit) - sized
    running = schedule.jobs.select((pl.col("state") == "RUNNING").sum()).item()
    no_limit = schedule.jobs.select((pl.col("limit_s").fill_null(0) == 0).sum()).item()
    fallback = "its partition's longest, or else " * bool(cluster.max_time_s)
    counts = {
        "Never started, and so left out of the waits and the replay": never_started,
        "Left out of the replay for having no size": sizeless,
        "Left out of the replay to lower the load, or as preempted runs": max(-extra, 0),
        "Added to the replay to raise the load": max(extra, 0),
        "Still running, and replayed for as long as they had run": running,
        f"Without a time limit, and each given {fallback}{duration(DEFAULT_LIMIT_S)}": no_limit,
    }
    return [
        f"Capacity was {cluster.origin}: {describe(cluster)}.",
        *(f"{what}: {counted(count, 'job')}." for what, count in counts.items() if count),
        *_never_fit(schedule.never_fit),
        *_preempted(schedule.jobs),
        *(schedule.twin.notes if schedule.twin else ()),
    ]


def of_study(study: Study) -> list[str]:
    said = of_reading(study.history)
    if (study.history.jobs["submit"] < study.complete_from).any():
        said.append(
            f"Jobs that ended before {day(study.history, study.complete_from)} seem to be missing,"
            " so use, the charts and the replay's match are measured from then on."
        )
    if study.no_twin and study.replays:
        said.append(f"There is no twin, because {study.no_twin}. A plain replay stands in for it.")
    if study.replays:
        said += of_replay(study.replays.baseline)
    if study.record and (unplaced := study.record.schedule.unplaced_jobs):
        said.append(
            "Recorded on nodes that the cluster's description lacks, and taken to have run on the"
            f" first with room: {counted(unplaced, 'job')}."
        )
    if study.record and (overbooked := study.record.causes.overbooked_jobs):
        said.append(
            f"The record exceeds that capacity: {counted(overbooked, 'job')} started where there"
            " was no room. The record is kept as it is."
        )
    if study.record and (outages := study.record.causes.inferred_outages):
        said.append(
            f"{counted(len(outages), 'spell')} of {duration(LEAST_OUTAGE_S)} or more in which"
            " nothing ran while several users waited count as outages in the record, but not in"
            " the replay."
        )
    return said


def describe(cluster: Cluster) -> str:
    amounts = {"CPU": cluster.cpus, "GPU": cluster.gpus}
    total = " and ".join(counted(count, unit) for unit, count in amounts.items() if count)
    pooled = all(node.pooled for node in cluster.nodes)
    return f"{total} in {counted(len(cluster.nodes), 'pool' if pooled else 'node')}"


def _never_fit(jobs: pl.DataFrame) -> list[str]:
    if jobs.is_empty():
        return []
    reasons = jobs.group_by("why", maintain_order=True).agg(pl.first("job_id"), pl.len())
    commonest = reasons.sort("len", descending=True, maintain_order=True).head(_REASONS_SHOWN)
    examples = "; ".join(f"job {job_id} {why}" for why, job_id, _ in commonest.iter_rows())
    left_out = f"Can never fit, and left out of the replay: {counted(len(jobs), 'job')}."
    return [f"{left_out} For example, {examples}."]


def _preempted(jobs: pl.DataFrame) -> list[str]:
    if "preemptions" not in jobs or not (count := int((jobs["preemptions"] > 0).sum())):
        return []
    return [f"Preempted in the replay, and shown with their last run: {counted(count, 'job')}."]
