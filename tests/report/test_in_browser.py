import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import fedgen

pytestmark = pytest.mark.slow

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PHONE = 360
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_reports_are_whole_offline_fit_a_phone_and_explain_each_score(quick_run, cli, tmp_path):
    shutil.copytree(quick_run.path, tmp_path / "sweep" / "run")
    cli("report", tmp_path / "sweep")
    rng = np.random.default_rng(0)
    odd = {HOSTILE: ["a", HOSTILE], "long_name_" * 12: ["\x1b&", "東京" * 40]}
    real, synthetic = (
        pd.DataFrame({"n": rng.normal(size=80)} | {k: rng.choice(v, 80) for k, v in odd.items()})
        for _ in range(2)
    )
    fedgen.evaluate(real, synthetic).save(tmp_path / "evaluation")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        page.set_viewport_size({"width": PHONE, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for folder in (quick_run.path, tmp_path / "sweep", tmp_path / "evaluation"):
            requests.clear()
            page.goto(url := (folder / "report.html").as_uri(), timeout=0)
            assert [sent for sent in requests if not sent.startswith("data:")] == [url]
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert widths
            assert all(widths)
            meanings = page.locator("table:has(th:text-is('Meaning')) td:last-child")
            assert meanings.count() > 3
            assert all(meanings.all_inner_texts())
