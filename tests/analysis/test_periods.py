import polars as pl

import queuewright as qw
from queuewright.analysis.periods import complete_from

DAY = 86_400


def test_alibabas_pods_are_complete_only_from_day_115(data):
    pods = qw.read_history(data / "gpu" / "alibaba2023" / "openb_pod_list_default.csv.gz")
    assert complete_from(pods) // DAY == 115
    # Most pods live for minutes, yet in those months there are only a few, and none ends.
    earlier = pods.jobs.filter(pl.col("submit") < 115 * DAY)
    assert len(earlier) < len(pods.jobs) / 200
    assert earlier["end"].min() > 115 * DAY
    assert pods.jobs["run_s"].median() < 3600
