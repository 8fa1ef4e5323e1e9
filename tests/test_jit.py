"""Compilation is announced, kept outside the install folder, and never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import queuewright

CALLER = """
from queuewright.jit import kernel
from queuewright.toy.callee import answer

@kernel
def ask():
    return answer()
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package's top level, with one kernel that calls a function in another file."""
    package = tmp_path / "site" / "queuewright"
    (package / "toy").mkdir(parents=True)
    for name in ("jit.py", "by_reference.py"):
        shutil.copy(Path(queuewright.__file__).with_name(name), package)
    (package / "__init__.py").touch()
    (package / "toy" / "caller.py").write_text(CALLER)
    return package


def run(install, answer, cache):
    callee = f"from queuewright.jit import inline\n@inline\ndef answer():\n    return {answer}\n"
    (install / "toy" / "callee.py").write_text(callee)
    done = subprocess.run(
        [sys.executable, "-B", "-c", "from queuewright.toy.caller import ask; print(ask())"],
        env=os.environ | {"PYTHONPATH": str(install.parent), "QW_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert int(done.stdout) == answer
    return done.stderr


def test_only_a_first_run_or_an_edited_callee_compiles(install, tmp_path):
    said = [run(install, answer, tmp_path / "cache") for answer in (1, 1, 2)]
    assert [text.count("Compiling") for text in said] == [1, 0, 1]
    assert {path.suffix for path in install.rglob("*") if path.is_file()} == {".py"}


def test_with_nowhere_to_keep_the_code_it_still_runs_and_says_so(install, tmp_path):
    (tmp_path / "file").touch()
    assert "Set QW_CACHE_DIR" in run(install, 1, tmp_path / "file" / "cache")
