from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments.made_data import made_images
from ifnoise_jax.models import pretrained
from ifnoise_jax.tables.images import open_image
from tests.helpers import metrics_of, read_rows, write_table


def tiny_dinov2_tensors(width=64):
    """Random weights in the hub file's layout, one block deep."""
    generator = np.random.default_rng(0)
    layers = {"attention.output.dense": (1, 1), "mlp.fc1": (4, 1), "mlp.fc2": (1, 4)}
    layers |= {f"attention.attention.{name}": (1, 1) for name in ("query", "key", "value")}
    weights = {
        f"encoder.layer.0.{name}": (rows * width, columns * width) for name, (rows, columns) in layers.items()
    }
    weights |= dict.fromkeys(("layernorm", "encoder.layer.0.norm1", "encoder.layer.0.norm2"), (width,))
    weights["embeddings.patch_embeddings.projection"] = (width, 3, 14, 14)
    shapes = {"embeddings.cls_token": (1, 1, width), "embeddings.position_embeddings": (1, 10, width)}
    shapes |= {f"encoder.layer.0.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
    for name, shape in weights.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {
        name: generator.standard_normal(shape, np.float32) * (1 if len(shape) == 1 else 0.1)
        for name, shape in shapes.items()
    }


@pytest.fixture
def photos(ifnoise, monkeypatch, tmp_path):
    monkeypatch.setenv("IFNOISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(pretrained, "hub_tensors", lambda repository: tiny_dinov2_tensors())
    paths = []
    for row, (pixels, label) in enumerate(zip(*made_images(30, 2, 20), strict=True)):
        paths.append(Path("photos", ("cat", "dog")[label], f"{row:02}.{'JPG' if row == 2 else 'png'}"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        exif[0x0112] = 6 if row == 2 else 1
        Image.fromarray(pixels).convert({0: "L", 1: "RGBA"}.get(row, "RGB")).save(paths[-1], exif=exif)
    paths[3].write_bytes(paths[3].read_bytes()[:200])
    Path("photos/cat/.DS_Store").write_bytes(b"\0")
    return paths


def test_a_folder_with_odd_files(photos, ifnoise, monkeypatch):
    printed = ifnoise("train", "photos", "--image-size", 28, "--out", "run")
    assert "Could not read, and left out: 'dog/03.png'" in printed and "DS_Store" not in printed
    assert len(read_rows("run/label_issues.csv")) == 30

    monkeypatch.setattr(pretrained, "hub_tensors", None)  # the features now come from the cache
    assert "dog/03.png" in ifnoise("predict", "run", "photos", "--out", "predicted.csv")
    right = [row["id"].split("/")[0] == row["predicted_label"] for row in read_rows("predicted.csv")]
    assert sum(right) >= 28


def test_a_table_of_paths_from_pixels(photos, ifnoise):
    write_table("list.csv", {"file": photos, "pet": [path.parent.name for path in photos]})
    network = ("--method", "ce", "--model", "linear", "--epochs", 4)
    ifnoise(
        "train",
        "list.csv",
        "--label",
        "pet",
        "--id",
        "file",
        "--pixels",
        *network,
        "--test",
        "list.csv",
        "--out",
        "run",
    )
    assert (
        metrics_of("run")["columns"]["file"] == "paths of images" and metrics_of("run")["test_accuracy"] > 0.9
    )
    assert {row["id"] for row in read_rows("run/label_issues.csv")} == set(map(str, photos))


def test_exif_turns_a_picture_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "side.jpg", exif=exif)
    assert open_image(tmp_path / "side.jpg", 40).size == (20, 40)
