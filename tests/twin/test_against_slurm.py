"""The twin of a real Slurm, made from its own configuration."""

import csv

import pytest

import queuewright as qw
from tests.slurm_lab import workloads
from tests.slurm_lab.twins import mean_waits_s, priority_errors, twin_of


def test_waits_are_like_slurms(slurm_recording):
    """One run is chaotic, so this is looser than the benchmark's mean of several."""
    slurm_s, twin_s, _ = mean_waits_s(slurm_recording(workloads.fairshare))
    assert twin_s == pytest.approx(slurm_s, rel=0.35)


def test_fair_share_and_age_are_those_of_sprio(slurm_recording):
    """Fair-share drives accounts towards a tie, so in one snapshot a few seconds can swap them."""
    errors = sorted(priority_errors(slurm_recording(workloads.fairshare)))
    assert len(errors) >= 10
    assert errors[len(errors) // 5] <= 10


def test_the_other_factors_are_those_of_sprio(slurm_recording):
    recording, compared = slurm_recording(workloads.limits), 0
    history, twin = twin_of(recording)
    for taken, path in recording.snapshots("sprio").items():
        ours = {job["job_id"]: job for job in qw.priorities(history, twin, taken).to_dicts()}
        for row in csv.DictReader(path.read_text().splitlines(), delimiter="|"):
            if job := ours.get(row["JOBID"]):
                tres = sum(int(part.split("=")[1]) for part in row["TRES"].split(","))
                shown = int(row["JOBSIZE"]), int(row["QOS"]), -int(row["NICE"]), tres
                found = job["size"], job["qos"], job["nice"], job["tres"]
                assert found == pytest.approx(shown, abs=2)
                compared += 1
    assert compared >= 5
