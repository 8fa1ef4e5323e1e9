import pytest

from queuewright.aggregation import Job, Network
from queuewright.errors import InputError
from queuewright.formats.aggregation_toml import read_jobs

JOB = '[[jobs]]\nmodel = "bert"\nworkers = 4\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "jobs.toml").write_bytes(text.encode(encoding))
    return read_jobs(tmp_path / "jobs.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_model_fills_in_what_a_job_leaves_out(tmp_path, encoding):
    text = f'pool = 90\n[network]\nloss = 0.01\n{JOB}[[jobs]]\nmodel = "ResNet-50"\nid = 1\n'
    text += 'workers = "8"\ncompute_ms = 7\n'
    jobs = [Job(2, 4, 437.9, 200, "bert"), Job(1, 8, 102.2, 7, "resnet50")]
    assert read(tmp_path, text.replace("\n", "\r\n"), encoding) == (jobs, Network(loss=0.01), 90)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pool = ", "It is not TOML"),
        ("pool = 5", r"It has no \[\[jobs\]\]"),
        ("jobs = [1]", "jobs #1: It must be a table"),
        (f"pools = 5\n{JOB}", "There is no key 'pools'. Choose from pool, network, jobs"),
        (f"pool = 1.5\n{JOB}", "pool: Input should be a valid integer"),
        (f"pool = 70000\n{JOB}", "The pool is 70,000 slots"),
        (f"[network]\nloss = 5\n{JOB}", "network: loss is 5.0. It must be from 0 to 0.2"),
        (f"{JOB}{JOB}weigth = 2", "jobs #2: There is no key 'weigth'"),
        (f"{JOB}compute_ms = nan", "jobs #1: compute_ms is nan"),
        (f"{JOB}minimum = true", "jobs #1: minimum cannot be true or false"),
        (f"{JOB}id = 7\n{JOB}id = 7", "2 jobs have the id 7"),
        (JOB.replace("4", "33"), "jobs #1: workers is 33. It must be from 2 to 32"),
        (JOB.replace("bert", "gpt"), "jobs #1: There is no model 'gpt'"),
        ("[[jobs]]\nworkers = 2", "jobs #1: gradient_mb: Field required"),
        (JOB * 65, "It has 65 jobs"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=f"jobs.toml: {message}"):
        read(tmp_path, text)
