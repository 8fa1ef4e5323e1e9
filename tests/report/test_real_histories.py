import pytest

import queuewright as qw

SWF = """CEA-Curie-2011-2.1-cln HPC2N-2002-2.2-cln KTH-SP2-1996-2.1-cln LANL-CM5-1994-4.1-cln LCG
    LLNL-Thunder-2007-1.1-cln NASA-iPSC-1993-3.1-cln OSC-Clust-2000-3.1-cln RICC-2010-2 lublin_256
    SDSC-DS-2004-2.1-cln SDSC-Par-1996-3.1-cln SDSC-SP2-1998-4.2-cln wagap-2013"""
SACCT = """xdmod-pozidriv.psv.gz fox-gpu-steps.psv xdmod-arrays.psv gcm-invalid-utf8.psv
    slurm2sql-steps.psv gcm-multiline-gpu.psv
    ub-all-fields-pipes.psv ub-submitline-multiline.psv"""
CAPTURES = """sacct.json sacct-all-duplicates.psv sacct-all-midrun.psv sacct-alloc.psv
    sacct-alloc-duplicates-epoch.psv sacct-by-id.psv"""
HISTORIES = [
    *(f"hpc/swf/{name}.swf.gz" for name in SWF.split()),
    *(f"hpc/sacct/{name}" for name in SACCT.split()),
    *(f"hpc/sacct-json/slurm_{release}.json" for release in ("21_8_8", "23_2_6", "23_11_5")),
    *(f"slurm-captures/{v}/{name}" for v in ("22.05", "24.11") for name in CAPTURES.split()),
]


@pytest.mark.parametrize("name", HISTORIES)
def test_the_report_accounts_for_every_job_and_every_second(data, tmp_path, name):
    history = qw.read_history(data / name)
    study = qw.write_report(history, tmp_path / "report.html", quick=len(history.jobs) > 60_000)
    page = (tmp_path / "report.html").read_text()
    assert len(page) < 6_000_000
    assert f"kept of {history.rows_read:,} row" in page
    if study.record:
        assert sum(study.record.causes.total_s.values()) == study.jobs["wait_s"].sum()
    if study.replays:
        replay = study.replays.baseline
        assert len(replay.jobs) + len(replay.never_fit) == history.jobs["run_s"].count()
        assert sum(study.replays.causes.total_s.values()) == replay.jobs["wait_s"].sum()
