"""Small histories, written for these tests."""

import json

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
