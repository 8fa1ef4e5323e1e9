"""The same generated jobs, in each format that a history may have."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

ZONE = "Europe/Oslo"
YEAR_S = 365 * 86_400
TIMES = ("Submit", "Eligible", "Start", "End")


def generate(count: int) -> pl.DataFrame:
    """A year of a mixed site, with both clock changes and a `|` in one constraint in twenty."""
    rng = np.random.default_rng(0)
    submit = 1_704_067_200 + np.sort(rng.integers(0, YEAR_S, count))
    draws = pl.DataFrame(
        {
            "Submit": submit,
            "Eligible": submit + rng.choice([0, 0, 0, 600], count),
            "wait": rng.lognormal(5, 2.5, count).astype(int),
            "ElapsedRaw": rng.lognormal(6.5, 2, count).astype(int),
            "user": rng.zipf(1.3, count) % 900,
            "name": rng.zipf(1.2, count) % 50_000,
            "NNodes": rng.choice([1, 1, 1, 1, 1, 2, 4, 16], count),
            "cores": rng.choice([1, 2, 4, 8, 12, 16, 32, 64], count),
            "gb": rng.zipf(1.5, count) % 500 + 1,
            "gpus": rng.choice([0, 0, 0, 1, 2, 4, 8], count),
            "host": rng.integers(1, 980, count),
            "TimelimitRaw": rng.choice([10, 60, 240, 720, 1440, 4320, 10080], count),
            "State": rng.choice(
                ["COMPLETED"] * 7 + ["FAILED", "TIMEOUT", "CANCELLED by 51"], count
            ),
            "Constraints": rng.choice([""] * 18 + ["ib", "a100|h100"], count),
        }
    )
    nodes, host, start = pl.col("NNodes"), pl.col("host"), pl.col("Eligible") + pl.col("wait")
    cpus, gpus = nodes * pl.col("cores"), nodes * pl.col("gpus")

    def tres(gpu_text: pl.Expr) -> pl.Expr:
        gpu_text = pl.when(gpus > 0).then(gpu_text).otherwise(pl.lit(""))
        return pl.format("billing={},cpu={},{}mem={}G,node={}", cpus, cpus, gpu_text, "gb", nodes)

    return draws.select(
        (pl.int_range(pl.len()) + 4_000_000).cast(pl.String).alias("JobID"),
        pl.format("experiment-{}", "name").alias("JobName"),
        pl.format("user{}", "user").alias("User"),
        pl.format("project{}", pl.col("user") // 8).alias("Account"),
        pl.when(gpus > 0).then(pl.lit("gpu")).otherwise(pl.lit("cpu")).alias("Partition"),
        pl.lit("normal").alias("QOS"),
        "State",
        pl.lit("None").alias("Reason"),
        "Submit",
        "Eligible",
        start.alias("Start"),
        (start + pl.col("ElapsedRaw")).alias("End"),
        "ElapsedRaw",
        "TimelimitRaw",
        "NNodes",
        cpus.alias("NCPUS"),
        tres(pl.format("gres/gpu={},", gpus)).alias("ReqTRES"),
        tres(pl.format("gres/gpu:a100={},gres/gpu={},", gpus, gpus)).alias("AllocTRES"),
        pl.when(nodes > 1)
        .then(pl.format("node[{}-{}]", host, host + nodes - 1))
        .otherwise(pl.format("node{}", host))
        .alias("NodeList"),
        pl.col("Constraints").replace("", None),
        "cores",
        "gb",
        "host",
        gpus.alias("GPUs"),
    )


def in_local_time(jobs: pl.DataFrame, spelling: str = "%FT%T") -> pl.DataFrame:
    local = pl.from_epoch(pl.col(TIMES)).dt.replace_time_zone("UTC").dt.convert_time_zone(ZONE)
    return jobs.with_columns(local.dt.strftime(spelling))


def sacct(jobs: pl.DataFrame, *, bars: bool = False, steps: tuple[str, ...] = ()) -> str:
    jobs = jobs.drop("cores", "gb", "host", "GPUs")
    if not bars:
        jobs = jobs.with_columns(pl.col("Constraints").str.replace("|", "&", literal=True))
    blank = ["User", "Partition", "QOS", "Reason", "TimelimitRaw", "ReqTRES", "Constraints"]
    step_rows = [
        jobs.drop(blank).with_columns(pl.col("JobID") + f".{step}", JobName=pl.lit(step))
        for step in steps
    ]
    rows = pl.concat([jobs, *step_rows], how="diagonal").sort("JobID")
    return rows.write_csv(separator="|", quote_style="never")


def sacct_json(jobs: pl.DataFrame) -> str:
    """The shape of Slurm 24.11, without the many fields that the reader passes over."""

    def tres(text: str) -> Iterator[dict[str, Any]]:
        for key, count in (item.split("=") for item in text.split(",")):
            kind, _, name = key.partition("/")
            yield {"type": kind, "name": name, "count": int(count.rstrip("G"))}

    records = [
        {
            "account": job["Account"],
            "constraints": job["Constraints"] or "",
            "time": {
                "elapsed": job["ElapsedRaw"],
                "eligible": job["Eligible"],
                "end": job["End"],
                "start": job["Start"],
                "submission": job["Submit"],
                "limit": {"set": True, "infinite": False, "number": job["TimelimitRaw"]},
            },
            "job_id": int(job["JobID"]),
            "name": job["JobName"],
            "nodes": job["NodeList"],
            "partition": job["Partition"],
            "qos": job["QOS"],
            "state": {"current": job["State"].split()[:1], "reason": "None"},
            "tres": {
                "allocated": list(tres(job["AllocTRES"])),
                "requested": list(tres(job["ReqTRES"])),
            },
            "user": job["User"],
        }
        for job in jobs.iter_rows(named=True)
    ]
    return json.dumps({"jobs": records}, indent=2) + "\n"


def lines(jobs: pl.DataFrame, template: str) -> pl.Series:
    """A line for each job, with `<Column>` filled in."""
    parts = template.replace(">", "<").split("<")
    cells = (pl.col(part) if i % 2 else pl.lit(part) for i, part in enumerate(parts))
    return jobs.select(pl.concat_str(*cells, pl.lit("\n"))).to_series()


def with_pbs_values(jobs: pl.DataFrame) -> pl.DataFrame:
    number = pl.int_ranges("host", pl.col("host") + pl.col("NNodes")).cast(pl.List(pl.String))

    def on_each(before: str, after: pl.Expr) -> pl.Expr:
        return before + number.list.join(after + "+" + before) + after

    return jobs.with_columns(
        exec_host=on_each("node", pl.format("/0*{}", "cores")),
        exec_vnode=on_each("(node", pl.format(":ncpus={})", "cores")),
        select=pl.format(
            "{}:ncpus={}:ngpus={}", "NNodes", "cores", pl.col("GPUs") // pl.col("NNodes")
        ),
        walltime=pl.format("{}:{}:00", pl.col("TimelimitRaw") // 60, pl.col("TimelimitRaw") % 60),
    )


def pbs_log(jobs: pl.DataFrame) -> str:
    """A Q, an S and an E record for each job, as OpenPBS writes them."""
    who = (
        "<JobID>.head.example.org;user=<User> group=users account=<Account>"
        " project=_pbs_project_default jobname=<JobName> queue=<Partition> ctime=<Submit>"
        " qtime=<Submit> etime=<Eligible>"
    )
    where = " start=<Start> exec_host=<exec_host> exec_vnode=<exec_vnode>"
    asked = (
        " Resource_List.mem=<gb>gb Resource_List.ncpus=<NCPUS> Resource_List.ngpus=<GPUs>"
        " Resource_List.nodect=<NNodes> Resource_List.place=scatter Resource_List.select=<select>"
        " Resource_List.walltime=<walltime>"
    )
    used = (
        " session=4711 end=<End> Exit_status=0 resources_used.cpupercent=98"
        " resources_used.cput=00:10:00 resources_used.mem=863682kb resources_used.ncpus=<NCPUS>"
        " resources_used.vmem=150450kb resources_used.walltime=00:35:36 run_count=1"
    )
    records = {
        "Submit": f"Q;{who}{asked}",
        "Start": f"S;{who}{where}{asked}",
        "End": f"E;{who}{where}{asked}{used}",
    }
    stamps, jobs = in_local_time(jobs, "%m/%d/%Y %T"), with_pbs_values(jobs)
    log = pl.concat(
        pl.select(at=jobs[time], text=stamps[time] + ";" + lines(jobs, record))
        for time, record in records.items()
    )
    return log.sort("at", maintain_order=True)["text"].str.join("").item()


def qstat_json(jobs: pl.DataFrame) -> str:
    environment = {f"PBS_O_{name}": f"/home/{name}" for name in ("HOME", "PATH", "MAIL", "WORKDIR")}
    records = {
        f"{job['JobID']}.head": {
            "Job_Name": job["JobName"],
            "Job_Owner": f"{job['User']}@login1",
            "job_state": "F",
            "queue": job["Partition"],
            "ctime": job["Submit"],
            "exec_host": job["exec_host"],
            "exec_vnode": job["exec_vnode"],
            "Resource_List": {
                "ncpus": job["NCPUS"],
                "select": job["select"],
                "walltime": job["walltime"],
            },
            "stime": job["Start"],
            "obittime": job["End"],
            "Variable_List": environment,
            "etime": job["Eligible"],
            "Exit_status": 0,
        }
        for job in in_local_time(with_pbs_values(jobs), "%a %b %e %T %Y").iter_rows(named=True)
    }
    return json.dumps({"Jobs": records}, indent=4, separators=(",", ":")) + "\n"


def philly_json(jobs: pl.DataFrame) -> str:
    detail = [{"ip": "m1", "gpus": ["gpu0", "gpu1"]}]
    records = [
        {"status": "Pass", "vc": job["Account"], "jobid": f"application_{job['JobID']}"}
        | {"attempts": [{"start_time": job["Start"], "end_time": job["End"], "detail": detail}]}
        | {"submitted_time": job["Submit"], "user": job["User"]}
        for job in in_local_time(jobs, "%F %T").iter_rows(named=True)
    ]
    return json.dumps(records, indent=4)


def templated(header: str, template: str, dates: str = "") -> Callable[[pl.DataFrame], str]:
    def text(jobs: pl.DataFrame) -> str:
        jobs = jobs.with_columns(wait=pl.col("Start") - pl.col("Submit"))
        return (
            header
            + lines(in_local_time(jobs, dates) if dates else jobs, template).str.join("").item()
        )

    return text


FORMATS: dict[str, Callable[[pl.DataFrame], str]] = {
    "sacct-unix-times": sacct,
    "sacct-local-times": lambda jobs: sacct(in_local_time(jobs)),
    "sacct-unescaped-bars": lambda jobs: sacct(in_local_time(jobs), bars=True),
    "sacct-steps": lambda jobs: sacct(in_local_time(jobs), steps=("batch", "extern")),
    "sacct.json": sacct_json,
    "jobcomp": templated(
        "",
        "JobId=<JobID> UserId=<User>(1005) GroupId=users(100) Name=<JobName> JobState=COMPLETED"
        " Partition=<Partition> TimeLimit=<TimelimitRaw> StartTime=<Start> EndTime=<End>"
        " NodeList=<NodeList> NodeCnt=<NNodes> ProcCnt=<NCPUS> WorkDir=/home/<User>"
        " ReservationName= Tres=<ReqTRES> Account=<Account> QOS=normal WcKey= Cluster=east"
        " SubmitTime=<Submit> EligibleTime=<Eligible> DerivedExitCode=0:0 ExitCode=0:0 ",
        "%FT%T",
    ),
    "pbs-log": pbs_log,
    "qstat.json": qstat_json,
    "swf": templated(
        "",
        "<JobID> <Submit> <wait> <ElapsedRaw> <NCPUS> -1 -1 <NCPUS> <TimelimitRaw>00 -1 1 <host>"
        " <gb> -1 1 1 -1 -1",
    ),
    "helios": templated(
        "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,"
        "queue\n",
        "<JobID>,<User>,<Account>,<GPUs>,<NCPUS>,<NNodes>,<State>,<Submit>,<Start>,<End>,"
        "<ElapsedRaw>,<wait>",
        "%F %T",
    ),
    "itp": templated(
        "job_id,submission_time,duration,num_gpu\n",
        "965d744f-0445-c1a8-12af-97e4c<JobID>,<Submit>,<ElapsedRaw>,<GPUs>",
    ),
    "supercloud": templated(
        "id_job,id_user,nodes_alloc,nodelist,cpus_req,constraints,mem_req,partition,state,"
        "timelimit,time_submit,time_eligible,time_start,time_end,tres_alloc,tres_req,job_type\n",
        "<JobID>,427700885<host>,1,['r9189566-n<host>'],<NCPUS>,xeon-g6,9223372036854784308,"
        "normal,3,<TimelimitRaw>,<Submit>,<Eligible>,<Start>,<End>,"
        '"1=<NCPUS>,2=<gb>000,4=1,1002=<GPUs>","1=<NCPUS>,2=<gb>000,4=1,1002=<GPUs>",OTHER',
    ),
    "pai/pai_job_table.csv": templated(
        "", f"{'a' * 17}<JobID>,{'b' * 53}<JobID>,58540f191abc<host>,Terminated,<Submit>.0,<End>.0"
    ),
    "pai/pai_task_table.csv": templated(
        "",
        f"{'a' * 17}<JobID>,worker,<NNodes>.0,Terminated,<Start>.0,<End>.0,"
        "<cores>00.0,<gb>.25,50.0,T4",
    ),
    "pai/pai_group_tag_table.csv": templated(
        "", f"{'b' * 53}<JobID>,58540f191abc<host>,,{'c' * 29}<host>,"
    ),
    "philly.json": philly_json,
}
KINDS = list(dict.fromkeys(name.partition("/")[0] for name in FORMATS))


def write(kind: str, count: int, folder: Path) -> Path:
    """A million jobs at a time. JSON gets a twentieth as many, being that much larger."""
    count //= 20 if kind.endswith(".json") else 1
    first_year = generate(min(count, 10**6))
    for year, first in enumerate(range(0, count, 10**6)):
        jobs = first_year.head(count - first).with_columns(
            pl.col(TIMES) + year * YEAR_S, (pl.col("JobID").cast(int) + first).cast(str)
        )
        for name in (name for name in FORMATS if name.partition("/")[0] == kind):
            (folder / name).parent.mkdir(exist_ok=True)
            with (folder / name).open("a") as file:
                file.write(FORMATS[name](jobs))
    return folder / kind
