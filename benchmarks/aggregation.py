"""Lending against ATP and the other schemes, in simulation, and the checks on that simulation.

    python benchmarks/aggregation.py --seed 1

The allocator has no fitted parameter. It was developed on seeds from 1000 up.
"""

import argparse
import json
import time
from dataclasses import replace
from statistics import fmean

import numpy as np

from common import show
from queuewright.aggregation import (
    SCHEMES,
    Experiment,
    Job,
    Network,
    line_rate_s,
    random_mix,
    share_of_line_rate,
    simulate,
)
from queuewright.aggregation.setting import PACKET_BYTES, PAYLOAD_BYTES, VALUES
from queuewright.aggregation.udp import Fabric, Faults, all_reduce

SHARES = {"1/8": 1 / 8, "1/4": 1 / 4, "1/2": 1 / 2, "1": 1, "2": 2}
SCARCE = ["1/8", "1/4", "1/2"]
COMPARED = [scheme for scheme in SCHEMES if scheme not in ("weighted", "guaranteed")]


def run_mixes(mixes, schemes, shares, arguments, network=None):
    """A dictionary of each scheme's outcome, by share of the summed windows and by mix."""
    runs = {share: [] for share in shares}
    for jobs in mixes:
        experiment = Experiment(jobs, network or Network(), arguments.seed, arguments.shrink)
        pools = {share: round(SHARES[share] * experiment.summed_windows) for share in shares}
        found = experiment.compare(schemes, list(pools.values()))
        for share, pool in pools.items():
            runs[share].append({scheme: found[scheme][pool] for scheme in schemes})
    return runs


def ratio(runs, scheme, baseline):
    return fmean(run[scheme].throughput / run[baseline].throughput for run in runs)


def by_scheme(runs, figure):
    return [
        {"scheme": scheme} | {name: round(figure(own, scheme), 3) for name, own in runs.items()}
        for scheme in COMPARED
    ]


def share_of_ideal(runs, scheme):
    return ratio(runs, scheme, "ideal")


def completion_s(runs, scheme):
    return fmean(run[scheme].mean_completion_s for run in runs)


def estimate_errors(outcome, pool):
    """Of each job's estimated time for an iteration."""
    network, jobs = Network(), [each.job for each in outcome.jobs]
    sending = [line_rate_s(job.gradient_mb * 1e6, network.link_gbps) for job in jobs]
    duties = [s / (s + job.compute_ms / 1e3) for s, job in zip(sending, jobs, strict=True)]
    for job, send_s, duty, simulated in zip(jobs, sending, duties, outcome.jobs, strict=True):
        rivals = len(jobs) - 1, (sum(duties) - duty) / (len(jobs) - 1)
        speed = share_of_line_rate(
            job.workers, pool, *rivals, network.link_gbps, network.round_trip_us
        )
        yield abs((job.compute_ms / 1e3 + send_s / speed) / simulated.iteration_s - 1)


def packets_per_cpu_s(jobs, scheme, seed):
    """Workers' packets. There is loss, so that every worker is followed on its own."""
    began = time.process_time()
    outcome = simulate(jobs, 300 * len(jobs), scheme, Network(loss=1e-5), seed=seed, shrink=16)
    return round(sum(job.sent for job in outcome.jobs) / (time.process_time() - began))


def over_udp(seed):
    """Links are slowed to 500 packets a second, so that the network sets the pace, not Python."""
    random, fragments = np.random.default_rng(seed), 1000
    slow = Network(PACKET_BYTES * 8e-9 * 500, 40_000, window=48, hand_over_us=20_000)
    jobs = [
        Job(job_id, 3, fragments * PAYLOAD_BYTES / 1e6, 0, iterations=1, start_s=0.3 * i)
        for i, job_id in enumerate(random.choice(2**16, 2, replace=False).tolist())
    ]
    arrays = random.normal(size=(2, 3, fragments * VALUES))
    expected = np.rint(arrays * 1e6).sum(axis=1, keepdims=True) / 1e6
    cases = [
        ("fair", 16, slow, Faults()),
        ("fair", 40, replace(slow, loss=0.01), Faults(seed=seed)),
        ("atp", 150, slow, Faults()),
        ("atp-rehash", 100, slow, Faults()),
        ("fair", 24, Network(window=32, loss=0.05), Faults(0.05, 0.05, seed)),
    ]
    for scheme, pool, network, faults in cases:
        with Fabric(jobs, pool, scheme, network, faults=faults) as fabric:
            sums = all_reduce(fabric, arrays)
        row = {
            "scheme": scheme,
            "pool": pool,
            "loss": network.loss,
            "duplicated_and_reordered": faults.duplicate,
            "slots_recalled": fabric.counts["recalled"],
            "wrong_values": int((np.array(sums) != expected).sum()),
            "in_switch": round(fabric.counts["in_switch"] / fabric.counts["fragments"], 3),
        }
        if not faults.duplicate:  # which the model does not have
            runs = (simulate(jobs, pool, scheme, network, seed=seed + i) for i in range(20))
            row["in_model"] = round(fmean(run.share_in_switch for run in runs), 3)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shrink", type=float, default=16, help="1 runs gradients whole")
    parser.add_argument("--mixes", type=int, default=3, help="of each size from 2 to 16 jobs")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    mixes = [
        random_mix(n, arguments.seed, turn) for turn in range(arguments.mixes) for n in range(2, 17)
    ]
    runs = run_mixes(mixes, ["atp-rehash", "atp-cc", "fair", "ideal"], SCARCE, arguments)
    scarce = [run for share in SCARCE for run in runs[share]]
    some = mixes[0:15:3]
    curve = run_mixes(some, COMPARED, SHARES, arguments)
    late = [[replace(job, straggler_gbps=80) for job in jobs] for jobs in some[1:3]]
    rough = {
        "stragglers": run_mixes(late, COMPARED, ["1/4"], arguments)["1/4"],
        "loss": run_mixes(some[1:2], COMPARED, ["1/4"], arguments, Network(loss=1e-5))["1/4"],
    }
    errors = [
        error
        for share in SCARCE
        for jobs, run in zip(mixes, runs[share], strict=True)
        for error in estimate_errors(run["fair"], round(SHARES[share] * len(jobs) * Network.window))
    ]
    figures = {
        "gain_over_atp": ratio(scarce, "fair", "atp-rehash") - 1,
        "gain_over_atp_cc": ratio(scarce, "fair", "atp-cc") - 1,
        "share_of_ideal": ratio(scarce, "fair", "ideal"),
        "worst_slowdown": max(
            run["fair"].worst_slowdown(run[atp])
            for source in (runs, curve)
            for share in source.keys() - {"1/8"}
            for run in source[share]
            for atp in run
            if atp.startswith("atp")
        ),
        "estimate_mean_error": fmean(errors),
        "estimate_worst_error": max(errors),
        "packets_per_cpu_s": min(
            packets_per_cpu_s(some[2], scheme, arguments.seed) for scheme in ("atp-cc", "fair")
        ),
    }
    sizes = ", ".join(str(len(jobs)) for jobs in some)
    tables = {
        "by_pool": (
            f"Fair lending over all {len(mixes)} mixes, by pool as a share of the summed windows",
            [
                {"pool": share}
                | {f"to_{b}": round(ratio(own, "fair", b), 3) for b in own[0] if b != "fair"}
                for share, own in runs.items()
            ],
        ),
        "curve": (
            f"Share of the unlimited pool's throughput, for the mixes of {sizes} jobs",
            by_scheme(curve, share_of_ideal),
        ),
        "completion_s": ("Their mean completion time in seconds", by_scheme(curve, completion_s)),
        "rough": (
            "Share at a pool of 1/4, with a worker of each job at 80 Gbit/s or a loss of 0.001%",
            by_scheme(rough, share_of_ideal),
        ),
        "udp": ("Not simulated: sums over UDP on loopback", list(over_udp(arguments.seed))),
    }
    if arguments.json:
        setting = {"simulation": True, "seed": arguments.seed, "shrink": arguments.shrink}
        rows = {name: rows for name, (_, rows) in tables.items()}
        print(json.dumps(setting | figures | rows, indent=2))
        return
    print(f"A simulation, at 1/{arguments.shrink:g} of each gradient and computing time.")
    show([{"figure": name, "value": round(value, 4)} for name, value in figures.items()], False)
    for title, rows in tables.values():
        print(f"\n{title}")
        show(rows, False)


if __name__ == "__main__":
    main()
