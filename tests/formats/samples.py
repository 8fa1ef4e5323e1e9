"""Small histories, written for these tests."""

import json
from datetime import UTC, datetime

T = 1_700_000_000  # 2023-11-14T22:13:20 in UTC

HEADER = "JobID|JobName|User|Partition|Submit|Start|End|State|Timelimit|ReqTRES|AllocTRES|NodeList"
SACCT = f"""\
{HEADER}
7|train|ada|gpu|2023-11-14T22:13:20|2023-11-14T22:15:00|2023-11-14T23:15:00|COMPLETED|1-00:00:00|\
billing=4,cpu=4,gres/gpu=2,mem=8G,node=2|billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=8G,node=2|\
n[1,3]
7.batch|batch|||2023-11-14T22:15:00|2023-11-14T22:15:00|2023-11-14T23:15:00|COMPLETED|||\
cpu=4,mem=4G,node=1|n1
8_1|größe test|bo|cpu|2023-11-14T22:13:30|2023-11-14T22:13:30|2023-11-14T22:13:31|CANCELLED by 5|\
00:10:00|billing=1,cpu=1,mem=500M,node=1|billing=1,cpu=1,mem=500M,node=1|n2
9|wait|bo|cpu,gpu|2023-11-14T22:13:40|Unknown|Unknown|PENDING|UNLIMITED|\
billing=2,cpu=2,mem=1G,node=1||None assigned
"""

SWF = """\
; Version: 2.2
; UnixStartTime: 1000000000
; TimeZoneString: Asia/Tokyo
; MaxNodes: 8
; MaxProcs: 64 (60 batch, 4 login)
; Queue: 1 short (two hours)
; Partition: 1 batch nodes
; Partition: 2 batch nodes with more memory
   1    0   10  500   4  12.5 -1   2  300 -1  1  3  4  5  1  1 -1 -1
   2   30   20   -1  -1    -1 -1  16  600 -1  5  3  4 -1  2  2 -1 -1
   3   20   -1    0   1    -1 -1  -1   -1 -1  0 -1 -1 -1 -1 -1 -1 -1
   4   40    0   90  -1    -1 -1  -1   60 -1  1  3  4  5  1  1 -1 -1
"""


def table(*rows):
    """sacct's text for rows given as dicts. The id and times have defaults."""
    defaults = {"Submit": T, "Start": T + 10, "End": T + 70}
    rows = [{"JobID": i, **defaults, **row} for i, row in enumerate(rows, start=1)]
    names = [name for name in rows[0] if rows[0][name] is not None]
    lines = [names, *([row[name] for name in names] for row in rows)]
    return "".join("|".join(map(str, line)) + "\n" for line in lines)


def json_job(job_id=1, **fields):
    time = {"submission": T, "start": T + 10, "end": T + 70, "limit": 5} | fields.pop("time", {})
    tres = {"allocated": [{"type": "cpu", "name": None, "count": 2}], "requested": []}
    return {"account": "lab", "job_id": job_id, "time": time, "tres": tres} | fields


def json_text(*jobs, indent=2):
    return json.dumps({"meta": {}, "jobs": jobs, "errors": []}, indent=indent)


def pbs(kind, job_id, at=0, **fields):
    """A line of an accounting log whose server is an hour ahead of UTC. Times count from T."""
    stamp = datetime.fromtimestamp(T + at + 3600, UTC).strftime("%m/%d/%Y %H:%M:%S")
    times = {name: T + fields[name] for name in ("ctime", "start", "end") if name in fields}
    names = {name: name.replace("asks_", "Resource_List.") for name in fields}
    pairs = " ".join(f"{names[name]}={value}" for name, value in (fields | times).items())
    return f"{stamp};{kind};{job_id};{pairs}\n"


ADAS = {"user": "ada", "queue": "gpu", "ctime": 0, "asks_select": "2:ncpus=4:ngpus=1"}
PBS_LOG = "".join(
    [
        pbs("Q", "7.head", **ADAS),
        pbs("S", "7.head", 10, **ADAS, start=10, exec_host="n1/0*4+n2/0*4"),
        pbs("L", "license", 20, floating="license"),
        pbs("E", "7.head", 70, **ADAS, start=10, exec_host="n1/0*4+n2/0*4", end=70, Exit_status=0),
        pbs("S", "8.head", 80, **ADAS, start=80, exec_host="n1/0*4+n1/1*4"),
    ]
)
JOBCOMP = """\
JobId=12 UserId=ada(1001) GroupId=lab(50) Name=lr=0.1 bs=32 JobState=COMPLETED Partition=gpu \
TimeLimit=5 StartTime=2023-11-14T22:13:30 EndTime=2023-11-14T22:14:30 NodeList=n[1-2] NodeCnt=2 \
ProcCnt=8 WorkDir=/home/ada/my runs ReservationName=course Tres=cpu=8,mem=2G,node=2,gres/gpu=4 \
Account=lab QOS=high WcKey= Cluster=east SubmitTime=2023-11-14T22:13:20 \
EligibleTime=2023-11-14T22:13:20 ArrayJobId=10 ArrayTaskId=2 DerivedExitCode=0:0 ExitCode=0:0
JobId=13 UserId=bo(1002) GroupId=lab(50) Name=b JobState=CANCELLED Partition=cpu \
TimeLimit=UNLIMITED StartTime=2023-11-14T22:14:00 EndTime=2023-11-14T22:14:00 NodeList=(null) \
NodeCnt=0 ProcCnt=0 WorkDir=/ ReservationName= Tres=cpu=1,node=1 Account= QOS= WcKey= \
Cluster=east SubmitTime=2023-11-14T22:13:40 EligibleTime=unknown DerivedExitCode=0:0 ExitCode=0:0
"""
QSTAT = json.dumps(
    {
        "timestamp": T + 100,
        "pbs_version": "23.06",
        "Jobs": {
            f"{number}.head": {
                "Job_Name": "train",
                "Job_Owner": "ada@login1",
                "job_state": state,
                "queue": "gpu",
                "ctime": "Tue Nov 14 22:13:20 2023",
                "stime": "Tue Nov 14 22:13:30 2023",
                "mtime": "Tue Nov 14 22:14:55 2023",
                "exec_host": "n1/0*4",
                "Resource_List": {"ncpus": 4, "ngpus": 2, "select": 1, "walltime": "01:00:00"},
                "resources_used": {"walltime": "00:01:00"},
                "Variable_List": {"PBS_O_SHELL": "/bin/sh"},
                "comment": "Job run",
                **({"Exit_status": 1} if state == "F" else {}),
            }
            for number, state in enumerate("FRH", start=1)
        },
    },
    indent=4,
    separators=(",", ":"),
)
ANY_TABLE = """\
Job,Owner,Submitted at,Wait (min),Run time (s),Cores,Num GPUs,Memory (GB),Status
a1,ada,2023-11-14 22:13:20,2,3600,4,0.5,1.5,Succeeded
b2,bo,2023-11-14 22:13:30,0,1,16,2,8,Killed
"""


def attempt(start, end, *servers):
    detail = [{"ip": ip, "gpus": ["gpu0", "gpu1"]} for ip in servers]
    start, end = (time and f"2017-10-07 {time}" for time in (start, end))
    return {"start_time": start, "end_time": end, "detail": detail}


PHILLY = json.dumps(
    [
        {"status": status, "vc": "v1", "jobid": f"app_{i}", "attempts": attempts}
        | {"submitted_time": "2017-10-07 01:00:00", "user": "u1"}
        for i, (status, *attempts) in enumerate(
            [
                (
                    "Pass",
                    attempt("01:00:10", "01:01:00", "m1"),
                    attempt("01:02:00", "02:00:00", "m2", "m3"),
                ),
                ("Killed",),
                ("Failed", attempt(None, "01:05:00", "m1"), attempt("01:30:00", "None", "m1")),
            ]
        )
    ],
    indent=4,
).replace("2017-10-07 None", "None")
PAI = {
    "pai_job_table.csv": f"""\
{"a" * 24},{"1" * 60},{"e" * 12},Terminated,1000.0,2000.0
{"b" * 24},{"2" * 60},{"f" * 12},Failed,1100.0,
{"c" * 24},{"3" * 60},{"f" * 12},Running,1200.0,
{"d" * 24},{"4" * 60},{"f" * 12},Waiting,1300.0,
""",
    "pai_task_table.csv": f"""\
{"a" * 24},ps,1.0,Terminated,1020.0,1990.0,600.0,2.0,,
{"a" * 24},worker,3.0,Terminated,1010.0,1980.0,400.0,4.0,50.0,T4
{"a" * 24},evaluator,1.0,Terminated,1030.0,1900.0,50.0,1.0,100.0,MISC
{"b" * 24},tensorflow,1.0,Failed,1100.0,,600.0,2.0,25.0,T4
{"c" * 24},tensorflow,1.0,Running,1500.0,,600.0,2.0,100.0,V100M32
""",
    "pai_group_tag_table.csv": f"""\
{"1" * 60},{"e" * 12},,{"9" * 32},bert
{"3" * 60},{"f" * 12},V100M32,{"8" * 32},
""",
}
