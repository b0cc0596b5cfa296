"""The report as a real browser builds it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import blobs, feature_columns, flipped, metrics_of, write_table

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
OFFLINE = (
    "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
)


def rendered(page):
    command = [
        BROWSER,
        "--headless",
        "--disable-gpu",
        *OFFLINE.split(),
        f"--user-data-dir={Path('profile').resolve()}",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    return subprocess.run(
        [*command, "--dump-dom", page.resolve().as_uri()],
        capture_output=True,
        text=True,
        timeout=300,
        check=True,
    ).stdout


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome")
@pytest.mark.parametrize("classes", [2, 10, 100])
def test_the_page(classes, ifnoise):
    features, truth = blobs(max(240, 8 * classes), classes, width=12, gap=10)
    attack = "</td><script>document.title='ran'</script>"
    notes = [f"{attack} row {row}" for row in range(len(truth))]
    write_table(
        "data.csv",
        {
            **feature_columns(features),
            "note": notes,
            "label": np.char.add("kind ", flipped(truth, 0.15).astype(str)),
        },
    )
    ifnoise("train", "data.csv", "--label", "label", "--out", "run")
    page = rendered(Path("run/report.html"))
    assert "<title>Label report: data.csv</title>" in page and "&lt;script&gt;document.title" in page
    assert f'id="wrong-share">{metrics_of("run")["estimated_wrong_share"]:.1%}<' in page
    intervals = np.array(re.findall(r"labelled kind \d+: ([\d.]+)% \(([\d.]+) to ([\d.]+)\)", page), float)
    assert (
        len(intervals) == classes**2
        and (intervals[:, 1] <= intervals[:, 0]).all()
        and (intervals[:, 0] <= intervals[:, 2]).all()
    )
    really, labelled = map(
        int, re.search(r"really <b>kind (\d+)</b> gets the label <b>kind (\d+)", page).groups()
    )
    assert labelled == (really + 1) % classes
    assert not re.search(r"(src|href)=\"(?!data:)", page)
