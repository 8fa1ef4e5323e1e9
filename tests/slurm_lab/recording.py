"""Submit a workload to a real Slurm, and keep what an operator could have saved."""

import csv
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

from queuewright.formats.ledger import SACCT_FIELDS, SACCT_OPTIONS
from tests.slurm_lab.lab import Site, running

_SACCT_COLUMNS = dict.fromkeys(
    ("JobID", "Priority", "Flags", *SACCT_FIELDS.split(","), "Reservation", "SubmitLine")
)
_SPRIO_COLUMNS = "%i|%r|%u|%Y|%S|%A|%B|%F|%J|%P|%Q|%N|%T"
_SNAPSHOTS = {
    "sprio": ("sprio", f"--format={_SPRIO_COLUMNS}"),
    "sshare": ("sshare", "--all", "--long", "--parsable2"),
}
_AT_THE_END = {
    "jobs.psv": (
        *("env", "SLURM_TIME_FORMAT=%s", "sacct", *SACCT_OPTIONS, "--starttime=now-9days"),
        f"--format={','.join(_SACCT_COLUMNS)}",
    ),
    "config.txt": ("scontrol", "show", "config"),
    "partitions.txt": ("scontrol", "show", "partition"),
    "nodes.txt": ("scontrol", "show", "node"),
    "assoc.psv": (
        *("sacctmgr", "-P", "show", "assoc"),
        "format=Cluster,Account,ParentName,User,Partition,Share,Priority,GrpJobs,GrpTRES,"
        "GrpTRESRunMins,MaxJobs,MaxTRES,MaxWall,QOS",
    ),
    "qos.psv": ("sacctmgr", "-P", "show", "qos"),
    "events.psv": (
        *("sacctmgr", "-P", "show", "event", "start=now-9days", "end=now"),
        "format=Cluster,NodeName,Start,End,State,Reason",
    ),
    "reservations.psv": (
        *("sacctmgr", "-P", "show", "reservation", "start=now-9days"),
        "format=Cluster,Name,Start,End,NodeNames,Flags",
    ),
    "slurm.conf": ("cat", "/etc/slurm/slurm.conf"),
}


@dataclass(frozen=True, kw_only=True)
class Job:
    """CPUs, GPUs and memory are for each node. None leaves the choice to Slurm."""

    submit_s: int
    user: str
    run_s: int
    limit_min: int
    nodes: int = 1
    cpus: int = 1
    gpus: int = 0
    gpu_type: str | None = None
    mem_mb: int | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    nice: int | None = None
    reservation: str | None = None
    exclusive: bool = False

    def options(self) -> list[str]:
        gres = ":".join(filter(None, ("gpu", self.gpu_type, str(self.gpus))))
        values = {
            "time": self.limit_min,
            "nodes": self.nodes,
            "ntasks-per-node": self.cpus,
            "gres": self.gpus and gres,
            "mem": self.mem_mb,
            **{key: vars(self)[key] for key in ("account", "partition", "qos", "nice")},
            "reservation": self.reservation,
        }
        given = [f"--{key}={value}" for key, value in values.items() if value]
        return given + ["--exclusive"] * self.exclusive


@dataclass(frozen=True)
class Workload:
    site: Site
    jobs: tuple[Job, ...]
    commands: tuple[tuple[int, str], ...] = ()
    """What the operator runs, and at which second."""
    snapshots_s: tuple[int, ...] = ()
    """When to save `sprio` and `sshare`."""


@dataclass(frozen=True)
class Recording:
    """A folder with the files of `_AT_THE_END`, and these:

    - `plan.csv`: each `Job`, with its `job_id` and the Unix time `due` of its submission;
    - `sprio-T.psv` and `sshare-T.psv`, taken at the Unix time T;
    - `lab/`: the daemons' logs.
    """

    folder: Path

    def snapshots(self, command: str) -> dict[int, Path]:
        paths = self.folder.glob(f"{command}-*.psv")
        return dict(sorted((int(path.stem.split("-")[1]), path) for path in paths))

    def lag_s(self) -> dict[str, list[int]]:
        """How late each job was submitted, and how much longer than planned it ran.

        A busy machine stretches both, by the speed of the clock.
        """
        plan = {job["job_id"]: job for job in self._rows("plan.csv", ",")}
        lag = {"submit": [], "run": []}
        for run in self._rows("jobs.psv", "|"):
            if job := plan.pop(run["JobID"], None):  # a requeue resets Submit
                lag["submit"].append(int(run["Submit"]) - int(job["due"]))
                if run["State"] in ("COMPLETED", "TIMEOUT"):
                    planned_s = min(int(job["run_s"]), 60 * int(job["limit_min"]))
                    lag["run"].append(int(run["ElapsedRaw"]) - planned_s)
        return lag

    def _rows(self, name, delimiter):
        return csv.DictReader((self.folder / name).read_text().splitlines(), delimiter=delimiter)


def record(workload: Workload, folder: Path, speed: int = 60) -> Recording:
    with running(workload.site, folder / "lab", speed) as lab:
        return play(workload, lab, folder)


def play(workload: Workload, lab, folder: Path) -> Recording:
    """Run the workload to its end on a lab that is already up."""
    # On a whole minute, so that Slurm's rounding of times is the same in every run.
    zero_s = (int(lab.now_s()) // 60 + 1) * 60
    plan = []

    def submit(job):
        job_id = lab.submit(job.user, job.run_s, *job.options())
        plan.append({"job_id": job_id, "due": zero_s + job.submit_s, **asdict(job)})

    def snapshot():
        for name, command in _SNAPSHOTS.items():
            (folder / f"{name}-{int(lab.now_s())}.psv").write_text(lab.run(*command))

    steps = [
        *((at_s, partial(lab.run, *command.split())) for at_s, command in workload.commands),
        *((job.submit_s, partial(submit, job)) for job in workload.jobs),
        *((at_s, snapshot) for at_s in workload.snapshots_s),
    ]
    for at_s, step in sorted(steps, key=lambda step: step[0]):
        lab.sleep_until(zero_s + at_s)
        step()

    one_by_one_s = sum(job.run_s + 300 for job in workload.jobs)
    lab.wait_for(lambda: not lab.run("squeue", "--all", "--noheader"), one_by_one_s / lab.speed)
    lab.wait_for(lambda: "Unknown" not in lab.run("sacct", "-aX", "--starttime=now-9days", "-oEnd"))
    for name, command in _AT_THE_END.items():
        (folder / name).write_text(lab.run(*command))
    with (folder / "plan.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["job_id", "due", *(field.name for field in fields(Job))])
        writer.writeheader()
        writer.writerows(plan)
    return Recording(folder)
