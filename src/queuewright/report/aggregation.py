"""A comparison of aggregation schemes, in words and as one HTML file that needs no network."""

from pathlib import Path

from queuewright.aggregation.mappings import SCHEMES
from queuewright.aggregation.study import BASELINE, Study
from queuewright.formats import atomic_output
from queuewright.report.charts import BLUE, GREEN, INK, ORANGE, Figure, line_trace
from queuewright.report.html import filled
from queuewright.report.words import counted

SCHEME_HEADINGS = ["Scheme", "Iterations/s", "Gain", "Of ideal", "In switch", "Collided"]
JOB_HEADINGS = ["Job", "Id", "Workers", "Base", "Size", "Takes", "Under ATP", "At best"]
_STYLES: dict[str, Figure] = {
    "none": {"color": INK, "dash": "dot"},
    "atp": {"color": ORANGE, "dash": "dot"},
    "atp-rehash": {"color": ORANGE},
    "atp-cc": {"color": ORANGE, "dash": "dash"},
    "switchml": {"color": GREEN},
    "regions": {"color": GREEN, "dash": "dash"},
}


def sentences(study: Study) -> list[str]:
    ours = study.outcomes[study.mode]
    gain = study.gain_over_atp(ours)
    against = f"{abs(gain):.1%} {'more' if gain > 0 else 'less'} than"
    said = [
        f"With {counted(study.pool, 'aggregator')}, lending in {study.mode} mode gives"
        f" {study.share_of_ideal(ours):.1%} of an unlimited pool's throughput:"
        f" {against if abs(gain) >= 0.0005 else 'the same as'} ATP with rehash."
    ]
    best = max(_STYLES, key=lambda scheme: study.outcomes[scheme].throughput)
    if (lead := study.outcomes[best].throughput / ours.throughput - 1) >= 0.005:
        said.append(f"One scheme does {lead:.1%} better here: {SCHEMES[best]}.")
    if study.target is not None:
        most_tried = study.experiment.curve_pools[-1]
        pools = {
            scheme: f"over {most_tried:,}" if pool is None else f"{pool:,}"
            for scheme, pool in study.smallest_pools.items()
        }
        said.append(
            f"To reach {100 * study.target:g}% takes a pool of {pools[study.mode]} with"
            f" lending, {pools[BASELINE]} under ATP with rehash, and {pools['atp-cc']} with its"
            " congestion control."
        )
    return said


def notes(study: Study) -> list[str]:
    experiment, network = study.experiment, study.experiment.network
    said = [
        f"This is a simulation: {network.link_gbps:g} Gbit/s links, a {network.round_trip_us:g} µs"
        f" round trip, {network.window:,}-packet windows, {100 * network.loss:g}% loss, and"
        f" {network.hand_over_us:g} µs to hand slots over."
    ]
    if (shrink := experiment.shrunk_by) > 1:
        said.append(
            f"Gradients and computing times ran at 1/{shrink:g} of their size, which makes"
            " hand-overs weigh more. --shrink 1 runs them whole."
        )
    ignored = {
        "minimums": study.mode != "guaranteed" and any(job.minimum for job in experiment.jobs),
        "weights": study.mode in ("fair", "throughput")
        and len({job.weight for job in experiment.jobs}) > 1,
    }
    if names := " and ".join(name for name, is_ignored in ignored.items() if is_ignored):
        said.append(f"The {study.mode} mode takes no account of the jobs' {names}.")
    return said


def scheme_rows(study: Study) -> dict[str, list[str]]:
    return {
        scheme: [
            SCHEMES[scheme],
            f"{outcome.throughput:,.2f}",
            "baseline" if scheme == BASELINE else signed(study.gain_over_atp(outcome)),
            f"{study.share_of_ideal(outcome):.1%}",
            f"{outcome.share_in_switch:.0%}",
            f"{outcome.share_collided:.0%}",
        ]
        for scheme, outcome in study.outcomes.items()
    }


def job_rows(study: Study) -> list[list[str]]:
    runs = [study.outcomes[scheme].jobs for scheme in (study.mode, BASELINE, "ideal")]
    return [
        [
            job.label,
            str(job.id),
            str(job.workers),
            f"{region.base:,}",
            f"{region.size:,}",
            *(f"{run[i].completion_s:,.3f}\N{NO-BREAK SPACE}s" for run in runs),
        ]
        for i, (job, region) in enumerate(zip(study.experiment.jobs, study.plan, strict=True))
    ]


def signed(change: float) -> str:
    return f"{change:+z,.1%}".replace("-", "−")


def curve(study: Study) -> Figure:
    lines = []
    for scheme, style in {**_STYLES, study.mode: {"color": BLUE, "width": 3}}.items():
        by_pool = {pool: outcome for pool, outcome in study.curves[scheme].items() if pool}
        shares = [100 * study.share_of_ideal(outcome) for outcome in by_pool.values()]
        lines.append(
            line_trace(SCHEMES[scheme], list(by_pool), shares, style)
            | {"mode": "lines+markers", "marker": {"size": 5}}
        )
    pools = list(study.curves[BASELINE])
    layout = {
        "xaxis": {"title": {"text": "Aggregators"}, "type": "log", "tickformat": ","}
        | {"tickvals": [pool for pool in pools if pool in study.experiment.curve_pools]},
        "yaxis": {"title": {"text": "Throughput, of an unlimited pool's"}, "ticksuffix": "%"},
        "shapes": [
            {"type": "line", "x0": study.pool, "x1": study.pool, "yref": "paper", "y0": 0, "y1": 1}
            | {"line": {"color": INK, "width": 1}, "visible": study.pool > 0}
        ],
        "height": 480,
    }
    return {"data": lines[::-1], "layout": layout}


def write_page(study: Study, source: str, path: Path) -> None:
    page = filled(
        "aggregation.html",
        study=study,
        source=source,
        sentences=sentences(study),
        notes=notes(study),
        schemes=(SCHEME_HEADINGS, scheme_rows(study)),
        jobs=(JOB_HEADINGS, dict(enumerate(job_rows(study)))),
        figures={"curve": curve(study)},
    )
    with atomic_output(path) as draft:
        draft.write_text(page, encoding="utf-8")
