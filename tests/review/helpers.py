import json
from pathlib import Path

ATTACK = "<img src=x onerror=\"document.title='ran'\">"


def logged(folder):
    entries = map(json.loads, Path(folder, "reviews.jsonl").read_text().splitlines())
    return [(entry["id"], entry["true_label"] or entry["answer"]) for entry in entries if "answer" in entry]
