"""The report in a real browser, with the network off."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import queuewright as qw
from queuewright.report.words import duration
from tests.sites import history

HOSTILE = [
    "<script>alert(1)</script>",
    "</script><img src=x onerror=alert(1)>",
    '<a href="//x">y</a>',
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser(missing):
    chromium = os.environ.get("QW_TEST_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        missing("no chromium on PATH: install it, or set QW_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "report.html"
    return path, qw.write_report(qw.demo_history(), path)


@contextmanager
def opened(browser, path, width=1200):
    """Fails on any error, dialog or request."""
    faults = []
    with browser.new_context(offline=True, viewport={"width": width, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda asked: asked.url.startswith("http") and faults.append(asked.url))
        page.goto(path.as_uri())
        page.wait_for_function("[...document.querySelectorAll('.chart')].every(c => c.data)")
        yield page
    assert faults == []


@pytest.mark.parametrize("width", [360, 1200])
def test_every_chart_is_drawn_and_the_page_fits_the_screen(browser, demo, width):
    with opened(browser, demo[0], width) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == width
        for name, marks in (("fidelity", 2), ("use", 3), ("limits", 2), ("gantt", 1)):
            drawn = (
                page.locator(f"[data-figure={name}]")
                .locator(".scatterlayer .js-line, .hm image")
                .all()
            )
            assert len(drawn) == marks
            assert min(mark.bounding_box()["width"] for mark in drawn) > width / 2.5


def test_the_page_says_what_the_study_found(browser, demo):
    path, study = demo
    with opened(browser, path) as page:
        assert "generated" in page.inner_text(".notice")
        assert duration(study.waits.mean_wait_s) in page.inner_text(".lead")
        assert "accurate time limits" in page.inner_text("#answer")
        assert "32 GPUs for each user" in page.inner_text(".rules")
        assert page.locator(".policies tbody tr").count() == 11
        shares = page.locator(".causes td:nth-child(2) b").all_inner_texts()
        assert sum(int(share.strip("<%")) for share in shares) == pytest.approx(100, abs=2)

        gpus_in_use = pl.Series(page.evaluate("document.querySelector('#use .chart').data[2].y"))
        assert gpus_in_use.max() <= 100
        assert gpus_in_use.mean() == pytest.approx(100 * study.waits.gpu_use, abs=4)


def test_charts_fit_the_paper(browser, demo):
    with opened(browser, demo[0]) as page:
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#gantt svg").first.bounding_box()["width"] == 680
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        assert page.locator("#gantt svg").first.bounding_box()["width"] > 900


def test_hostile_names_stay_text(browser, tmp_path):
    columns = ("job_id", "user", "account", "partition", "name", "gpu_type")
    jobs = [
        {"submit": i, "start": 10 * i, "run_s": 10, "gpus": 1}
        | dict.fromkeys(columns, HOSTILE[i % 3])
        for i in range(60)
    ]
    hostile = replace(history(*jobs), source=HOSTILE[0], notes=(HOSTILE[1],), caveat=HOSTILE[2])
    qw.write_report(hostile, tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        assert all(name in page.inner_text("#groups") for name in HOSTILE)
        assert page.inner_text(".notice") == HOSTILE[2]
        assert '<a href="//x">y</…' in page.locator("#gantt .ytick").all_text_contents()
        assert page.locator("main a, main img").count() == 0


@pytest.mark.parametrize(
    ("job", "unlocks"),
    [
        ({"run_s": 5, "limit_s": 9}, "Start"),
        ({"start": 3, "end": 5, "cpus": None, "limit_s": 9}, "NCPUS,AllocTRES,NodeList"),
        ({"start": 0, "end": 0}, "Timelimit"),
        ({"start": 3, "cpus": None}, "Account"),
    ],
)
def test_a_section_without_data_names_the_column_that_would_unlock_it(
    browser, tmp_path, job, unlocks
):
    qw.write_report(history(job), tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        assert unlocks in page.locator(".locked code").all_inner_texts()
