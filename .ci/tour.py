"""A short tour of the installed command, through every library that it calls. It runs in an empty folder."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from python_calamine import CalamineWorkbook

import ifnoise_jax
from ifnoise_jax.audit.review.server import application
from ifnoise_jax.audit.review.session import Session
from ifnoise_jax.cli import main


def run(command: str) -> None:
    print("ifnoise", command, flush=True)
    if main(shlex.split(command)):
        sys.exit(1)


generator, kinds = np.random.default_rng(0), np.arange(90) % 3
names, words = (
    np.array(["late", "bill", "{=bug}"]),
    ["parcel late box", "refund card fee", "crash login error"],
)
table = pd.DataFrame(
    {
        "text": [" ".join(generator.choice(words[kind].split(), 5)) for kind in kinds],
        "weight": [f"{kind + generator.random():.2f} kg" for kind in kinds],
        "day": ["9999-12-31", *pd.date_range("2024-01-01", periods=89).strftime("%d %b %Y")],
        "time": [f"{8 + kind:02}:{row % 60:02}:00" for row, kind in enumerate(kinds)],
        "label": names[kinds],
    }
)
table.to_csv("rows.csv.gz", index=False)
table.assign(vector=list(generator.random((90, 4)))).to_parquet("rows.parquet")
table.to_json("rows.jsonl", orient="records", lines=True)
run("train rows.csv.gz --label label --test rows.jsonl --out text")
run("predict text rows.parquet --probabilities --out rows.xlsx")
assert "{=bug}" in CalamineWorkbook.from_path("rows.xlsx").get_sheet_by_index(0).to_python()[3]
run("train rows.xlsx --label predicted_label --kind id=numbers --out book")
run("train rows.parquet --label label --encoder none --out arrow")
assert Path("book/rows_checked.xlsx").exists() and Path("arrow/rows_checked.parquet").exists()
metrics = ifnoise_jax.load_run("text").review(dict(enumerate(names[kinds], 1))).metrics
assert metrics["test_accuracy"] > 0.95 and metrics["wrong_share_interval"] == [0, 0]
run("predict text rows.jsonl --probabilities --out said.csv")
run("check text rows.jsonl --predictions said.csv --out batch")
run("export batch --soft --out clean.parquet")
run("compare rows.jsonl --label label --predictions said.csv --out compared")
assert ifnoise_jax.load_run("compared").review(dict(enumerate(names[kinds], 1))).metrics["accuracy"]
page = (
    application(Session(Path("text"), None, dict), "token")
    .test_client()
    .get("/token/assets/main.js", base_url="http://localhost:1")
)
assert page.status_code == 200

table.assign(label=table["label"] + np.where(kinds, "", "|urgent")).to_csv("tags.csv", index=False)
run("train tags.csv --task tags --label label --test tags.csv --out tags")
run("export tags --out tags.parquet")
Path("names.conll").write_text(
    "".join(f"to O\n{name} B-LOC\n{row} O\n\n" for row, name in enumerate(names[kinds]))
)
run("train names.conll --test names.conll --out tokens")
run("predict tokens names.conll --out said.conll")
assert all(ifnoise_jax.load_run(name).metrics["test_f1"] > 0.9 for name in ("tags", "tokens"))

for row, kind in enumerate(kinds[:60] % 2):
    Path(f"photos/{kind}").mkdir(parents=True, exist_ok=True)
    Image.fromarray((generator.integers(0, 50, (16, 16, 4)) + 200 * kind).astype(np.uint8)).save(
        f"photos/{kind}/{row}.png"
    )
run("train photos --pixels --method auto --out pixels")
run("train digits --noise pair:0.2 --model cnn --width 8 --epochs 8 --out network")
assert json.loads(Path("network/metrics.json").read_text())["test_accuracy"] > 0.5
