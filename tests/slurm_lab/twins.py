"""A recording held against the twin that its own configuration gives."""

import csv
from statistics import median

import queuewright as qw

_SETTINGS = ("slurm.conf", "assoc.psv", "qos.psv", "events.psv", "reservations.psv")
_CLOCK_SLACK_S = 15


def twin_of(recording):
    folder = recording.folder
    history = qw.read_history(folder / "jobs.psv", timezone="UTC")
    settings = qw.read_settings([folder / name for name in _SETTINGS], timezone="UTC")
    cluster = qw.read_cluster(folder / "slurm.conf")
    return history, qw.calibrate(history, cluster=cluster, settings=settings)


def mean_waits_s(recording):
    """In Slurm, in the twin, and in plain EASY on the same nodes."""
    history, twin = twin_of(recording)
    fit = qw.fidelity(qw.recorded(history, twin=twin), qw.replay(history, twin=twin))
    easy = qw.replay(history, cluster=qw.read_cluster(recording.folder / "slurm.conf"))
    return fit.recorded_mean_wait_s, fit.replayed_mean_wait_s, easy.jobs["wait_s"].mean()


def priority_errors(recording):
    """By how many points each priority that `sprio` showed differs from ours.

    Slurm does not say when it last worked them out, but the jobs' ages give that away.
    Jobs that came after that moment are left out.
    """
    history, twin = twin_of(recording)
    weights = twin.policy.slurm.priority
    for taken, path in recording.snapshots("sprio").items():
        shown = {
            row["JOBID"]: row
            for row in csv.DictReader(path.read_text().splitlines(), delimiter="|")
        }
        waited_s = {
            job: (age - int(shown[job]["AGE"])) / weights.age * weights.max_age_s
            for job, age in qw.priorities(history, twin, taken)["job_id", "age"].rows()
            if job in shown and int(shown[job]["AGE"]) > 0 and age < weights.age
        }
        if waited_s:
            since_s = round(median(waited_s.values()))
            assert -_CLOCK_SLACK_S <= since_s <= weights.calc_period_s + _CLOCK_SLACK_S
            ours = qw.priorities(history, twin, taken - since_s)["job_id", "priority"].rows()
            yield from (abs(it - int(shown[job]["PRIORITY"])) for job, it in ours if job in shown)
