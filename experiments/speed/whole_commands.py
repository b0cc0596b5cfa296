"""How long a user waits: whole commands, beside the peers', in turns."""

import json
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ifnoise_jax.audit.data.duplicates import find_oddities
from ifnoise_jax.audit.encoders.choosing import ENGLISH
from ifnoise_jax.audit.encoders.image_features import embed
from ifnoise_jax.audit.encoders.sentences import SentenceEncoder
from ifnoise_jax.models.hub import DINOV2, Pretrained
from ifnoise_jax.runtime.process import tune_process
from ifnoise_jax.support.images import open_image, square_pixels

from .measuring import IFNOISE, measure

_PEER = (sys.executable, "-m", "experiments.speed.peer_programs")
_OURS = (sys.executable, "-m", "experiments.speed.whole_commands")

Figures = dict[str, Any]


def many_classes(num_rows: int, generator: np.random.Generator) -> pd.DataFrame:
    truth = generator.permutation(num_rows) % 100
    values = generator.standard_normal((100, 128))[truth] / 2 + generator.standard_normal((num_rows, 128))
    return pd.DataFrame(values.round(3)).add_prefix("x").assign(label=truth)


def _in_turns(contenders: Mapping[str, Callable[[], Figures]], rounds: int) -> Figures:
    """Each one's median round."""
    runs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    return {
        name: sorted((each[name] for each in runs), key=lambda figures: figures["seconds"])[rounds // 2]
        for name in contenders
    }


def _train(*arguments: Any, cache: Path | None = None) -> Figures:
    with tempfile.TemporaryDirectory() as out:
        figures = measure(*IFNOISE, "train", *arguments, "--out", out, cache=cache)
        metrics = json.loads(Path(out, "metrics.json").read_text())
    return figures | {name: metrics.get(name) for name in ("test_accuracy", "average_precision")}


def _beside_cleanlab(table: pd.DataFrame) -> Figures:
    """With a fifth of the labels wrong."""
    generator, size = np.random.default_rng(0), table["label"].max() + 1
    shifts = generator.integers(1, size, len(table)) * (generator.random(len(table)) < 0.2)
    with tempfile.TemporaryDirectory() as scratch:
        path, row, cache, run = (Path(scratch, name) for name in ("table.csv", "row.csv", "cache", "run"))
        table.assign(label=(table["label"] + shifts) % size).to_csv(path, index=False)
        table[:1].to_csv(row, index=False)
        cold = measure(*IFNOISE, "train", path, "--label", "label", "--out", run, cache=cache)
        contenders = {
            "ours, warm": lambda: _train(path, "--label", "label", cache=cache),
            "tuned cleanlab": lambda: measure(*_PEER, "tuned cleanlab", path),
            "ours, predict": lambda: measure(
                *IFNOISE, "predict", run, row, "--out", run.with_suffix(".csv"), "--overwrite"
            ),
        }
        return {"ours": cold, **_in_turns(contenders, 3)}


def digits(data_dir: Path) -> Figures:
    from sklearn.datasets import load_digits

    features, truth = load_digits(return_X_y=True)
    return _beside_cleanlab(pd.DataFrame(features.astype(int)).add_prefix("pixel").assign(label=truth))


def hundred(data_dir: Path) -> Figures:
    return _beside_cleanlab(many_classes(2000, np.random.default_rng(0)))


def wide(data_dir: Path) -> Figures:
    return {"ours": _train(data_dir.resolve() / "cifar10n-features.npz", "--label", "worse_label")}


def _clusters(num_rows: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Three Gaussian clusters a class."""
    centres, cluster = (
        np.random.default_rng(0).standard_normal((30, 50), np.float32),
        generator.integers(0, 30, num_rows),
    )
    return centres[cluster] / 2 + generator.standard_normal((num_rows, 50), np.float32), cluster % 10


def long(data_dir: Path) -> Figures:
    """One problem at four sizes, with a fifth of the labels wrong."""
    generator = np.random.default_rng(1)
    test = dict(zip(("test_features", "test_labels"), _clusters(20_000, generator), strict=True))

    def train(num_rows: int) -> Figures:
        features, truth = _clusters(num_rows, generator)
        labels = (truth + generator.integers(1, 10, num_rows) * (generator.random(num_rows) < 0.2)) % 10
        with tempfile.TemporaryDirectory() as folder:
            np.savez(
                path := Path(folder, "rows.npz"),
                allow_pickle=False,
                train_features=features,
                label=labels,
                **test,
            )
            return _train(path, "--label", "label")

    return {str(rows): train(rows) for rows in (1000, 10_000, 50_000, 500_000)}


def copies(data_dir: Path) -> Figures:
    """The share found of 500 near-copies among 50,000 rows. Each is 0.1 deviations off in every column."""
    generator = np.random.default_rng(1)
    features, labels = _clusters(50_000, generator)
    features[500:1000] = features[:500] + 0.1 * generator.standard_normal((500, 50))
    groups = find_oddities(features, labels >= 0, labels, None).duplicate_group
    return {
        "found": float(np.mean((groups[:500] > 0) & (groups[:500] == groups[500:1000]))),
        "false": int(np.count_nonzero(groups[1000:])),
    }


def _encoders(source: Path, kind: str, peers: Sequence[str]) -> Figures:
    return {"ours": measure(*_OURS, kind, source)} | {name: measure(*_PEER, name, source) for name in peers}


def texts(data_dir: Path) -> Figures:
    lines = pd.read_csv(data_dir / "noisy-ag-news" / "train.csv")["text"][:10_000].str.replace("\n", " ")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts.txt").write_text("\n".join(lines), "utf-8")
        return _encoders(Path(folder, "texts.txt"), "texts", ("sentence-transformers", "ONNX Runtime"))


def images(data_dir: Path) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        for number, pixels in enumerate(
            np.random.default_rng(0).integers(0, 256, (500, 32, 32, 3), np.uint8)
        ):
            Image.fromarray(pixels).save(Path(folder, f"{number}.png"))
        return _encoders(Path(folder), "images", ("transformers",))


def _encode(kind: str, source: Path) -> None:
    tune_process()
    if kind == "texts":
        SentenceEncoder(Pretrained.find(ENGLISH)).encode(source.read_text("utf-8").split("\n"))
        return
    paths = sorted(source.iterdir())
    embed(
        Pretrained.find(DINOV2), 224, None, paths, lambda row: square_pixels(open_image(paths[row], 224), 224)
    )


if __name__ == "__main__":
    _encode(sys.argv[1], Path(sys.argv[2]))
