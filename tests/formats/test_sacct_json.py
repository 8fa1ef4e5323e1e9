import pytest
from polars.testing import assert_frame_equal

from queuewright.formats import read_history, source
from tests.formats.samples import T, json_job, json_text


def flagged(number=0, **flags):
    return {"set": True, "infinite": False, "number": number} | flags


CASES = {
    "a plain limit": ({"time": {"limit": 90}}, {"limit_s": 5400}),
    "a flagged limit": ({"time": {"limit": flagged(90)}}, {"limit_s": 5400}),
    "an infinite limit": ({"time": {"limit": flagged(infinite=True)}}, {"limit_s": None}),
    "an infinite limit as a number": ({"time": {"limit": 2**32 - 1}}, {"limit_s": None}),
    "a requeued run": (
        {"state": {"current": ["PENDING", "REQUEUED"]}},
        {"state": "REQUEUED", "run_s": 60},
    ),
    "another flag": ({"state": {"current": ["FAILED", "LAUNCH_FAILED"]}}, {"state": "FAILED"}),
    "every other task": ({"array": {"job_id": 8, "task": "0xAAAAA"}}, {"job_id": "8_[1-19:2]"}),
    "task zero": ({"array": {"job_id": 8, "task_id": flagged(0)}}, {"job_id": "8_0"}),
    "waiting tasks": ({"array": {"job_id": 8, "task": "1-9%2"}}, {"job_id": "8_[1-9%2]"}),
    "waiting tasks as a mask": ({"array": {"job_id": 8, "task": "0x2E"}}, {"job_id": "8_[1-3,5]"}),
    "a component": ({"het": {"job_id": 8, "job_offset": 1}}, {"job_id": "8+1"}),
    "never started": ({"time": {"start": 0}}, {"start": None, "end": T + 70, "run_s": None}),
    "still running": (
        {"time": {"end": 0, "elapsed": 9}, "state": {"current": "RUNNING"}},
        {"end": None, "run_s": 9},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_release_spells_fields_its_own_way(read, case):
    fields, expected = CASES[case]
    jobs = read(json_text(json_job(**fields))).jobs
    assert jobs.select(*expected).row(0, named=True) == expected


@pytest.mark.parametrize("indent", [2, None])
def test_large_and_joined_documents_are_read_in_pieces(read, monkeypatch, indent):
    monkeypatch.setattr(source, "CHUNK_CHARS", 300)
    jobs = [json_job(i, name='}, {"account"') for i in range(40)]
    history = read(json_text(*jobs[:25], indent=indent) + "\n" + json_text(*jobs[25:]))
    assert history.jobs["job_id"].to_list() == [str(i) for i in range(40)]


def test_damage_in_a_later_piece_is_found_at_its_line(refusal, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CHARS", 300)
    text = json_text(*map(json_job, range(40))).replace('"job_id": 30', "oops")
    assert f"line {text.splitlines().index('      oops,') + 1}:" in refusal(text)


@pytest.mark.parametrize("release", ["22.05", "24.11"])
@pytest.mark.parametrize("name", ["sacct-all-duplicates.psv", "sacct-alloc-duplicates-epoch.psv"])
def test_json_and_text_of_the_same_jobs_agree(data, release, name):
    folder = data / "slurm-captures" / release
    from_json, from_text = (read_history(folder / n, timezone="UTC") for n in ("sacct.json", name))
    assert len(from_json.jobs) == 26
    assert_frame_equal(*(it.jobs.sort("job_id", "submit") for it in (from_json, from_text)))


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("21_8_8", ("REQUEUED", 1_673_369_386, 94_363, 86_400, 4, 40_960, 1)),
        ("23_2_6", ("RUNNING", None, 83_853_331, 432_000, 4, 32_768, 2)),
        ("23_11_5", ("RUNNING", None, 102_228_976, 432_000, 4, 32_768, 2)),
    ],
)
def test_real_json_of_other_releases(data, release, expected):
    jobs = read_history(data / f"hpc/sacct-json/slurm_{release}.json").jobs
    assert jobs.select("state", "end", "run_s", "limit_s", "cpus", "mem_mb", "gpus").rows() == [
        expected
    ]
