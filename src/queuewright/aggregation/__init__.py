"""In-network aggregation: jobs that share a switch's aggregators, simulated or over UDP."""

from queuewright.aggregation.division import Region, plan
from queuewright.aggregation.estimate import line_rate_s, share_of_line_rate
from queuewright.aggregation.mappings import SCHEMES, Mapping, atp_slots, mapping
from queuewright.aggregation.mixes import random_mix
from queuewright.aggregation.setting import MODELS, Job, Network
from queuewright.aggregation.simulation import JobOutcome, Outcome, simulate
from queuewright.aggregation.slots import BYPASS
from queuewright.aggregation.study import Experiment

__all__ = [
    "BYPASS",
    "MODELS",
    "SCHEMES",
    "Experiment",
    "Job",
    "JobOutcome",
    "Mapping",
    "Network",
    "Outcome",
    "Region",
    "atp_slots",
    "line_rate_s",
    "mapping",
    "plan",
    "random_mix",
    "share_of_line_rate",
    "simulate",
]
