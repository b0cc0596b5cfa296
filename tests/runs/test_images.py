from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments.papers.made_data import made_images, write_cifar10
from ifnoise_jax.audit.encoders import frozen, image_features
from ifnoise_jax.audit.learners import method
from ifnoise_jax.models import dinov2, hub
from ifnoise_jax.support import images
from ifnoise_jax.support.images import open_image
from tests.helpers import column, metrics_of, read_rows, write_table
from tests.stand_ins import tiny_dinov2


@pytest.fixture
def photos(ifnoise, monkeypatch, tmp_path):
    monkeypatch.setenv("IFNOISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(hub, "DINOV2", str(tiny_dinov2(tmp_path / "dinov2")))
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

    monkeypatch.setattr(dinov2, "load_dinov2", None)  # the features now come from the cache
    assert "dog/03.png" in ifnoise("predict", "run", "photos", "--out", "predicted.csv")
    right = [row["id"].split("/")[0] == row["predicted_label"] for row in read_rows("predicted.csv")]
    assert sum(right) >= 28


@pytest.mark.slow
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


def stripes(folder, names="abc", kind=lambda pixels: pixels.astype("uint8"), suffix="png"):
    generator = np.random.default_rng(0)
    for name in names:
        Path(folder, name).mkdir(parents=True)
        for number in range(6):
            pixels = generator.random((16, 16)) * 60
            pixels[:: 2 + "abc".index(name) * 3] += 180
            Image.fromarray(kind(pixels)).save(Path(folder, name, f"{number}.{suffix}"))


PIXELS = ("--pixels", "--method", "auto", "--out", "run")


def test_a_folder_in_parts(ifnoise, no_fitting):
    stripes("split/train")
    stripes("split/val")
    assert "'val' as its test set" in ifnoise("train", "split", *PIXELS)
    assert column(read_rows("run/transition_matrix.csv"), "true_class") == list("abc")
    assert metrics_of("run")["test_accuracy"] == 1
    ifnoise("predict", "run", "split/val/b/0.png", "--out", "one.csv")
    assert [(row["id"], row["predicted_label"]) for row in read_rows("one.csv")] == [("0.png", "b")]


def test_linked_classes_are_read_and_loops_and_empty_classes_named(ifnoise, no_fitting):
    stripes("linked", "ab")
    stripes("elsewhere", "c")
    Path("linked/c").symlink_to("../elsewhere/c")
    Path("linked/a/loop").symlink_to("..")
    Path("linked/d").mkdir()
    printed = ifnoise("train", "linked", *PIXELS)
    assert "18 rows in 3 classes" in printed and "'a/loop'" in printed and "no class: 'd'" in printed


@pytest.mark.parametrize("dtype, factor", [("float32", 1 / 255), ("uint16", 16), ("int32", 1e6)])
def test_deep_images_are_scaled_by_one_stated_rule(dtype, factor, ifnoise, no_fitting):
    stripes("deep", kind=lambda pixels: (pixels * factor).astype(dtype), suffix="tif")
    assert "all scaled alike: 0 is black" in ifnoise("train", "deep", "--test", "deep", *PIXELS)
    levels = images.levels_of(Path("deep").glob("*/*"))
    assert metrics_of("run")["test_accuracy"] == 1 and levels[1] == pytest.approx(240 * factor, rel=0.01)
    assert np.asarray(open_image(Path("deep/a/0.tif"), 16, levels)).mean() == pytest.approx(127, abs=4)


def test_malformed_exif_is_read_and_a_huge_image_is_named(ifnoise, no_fitting):
    stripes("photos")
    Image.new("RGB", (9, 9)).save("photos/a/odd.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01")
    Image.new("1", (13_000, 13_000)).save("photos/a/huge.png")
    printed = ifnoise("train", "photos", *PIXELS)
    assert "'a/huge.png' (past the limit" in printed and "odd.jpg" not in printed


def test_the_checked_copy_of_a_table_of_paths_works(photos, ifnoise, no_fitting):
    write_table("list.csv", {"file": photos, "pet": [path.parent.name for path in photos]})
    ifnoise("train", "list.csv", "--label", "pet", *PIXELS)
    assert "Wrote 29 " in ifnoise("predict", "run", "run/list_checked.csv", "--out", "predicted.csv")
    ifnoise("train", "run/list_checked.csv", "--label", "pet", *PIXELS[:-1], "again")
    assert column(read_rows("again/list_checked_checked.csv"), "file") == list(map(str, photos))
    assert "Wrote 29 " in ifnoise("predict", "run", "again/list_checked_checked.csv", "--out", "more.csv")


def test_a_named_set_goes_through_an_encoder(photos, ifnoise, refused, no_fitting):
    Path("cifar").mkdir()
    write_cifar10(Path("cifar"), 60)
    named = ("train", "cifar10", "--data-dir", "cifar", "--noise", "symm:0.2", "--image-size", 28)
    assert "--image-size needs --encoder" in refused(*named)
    assert "goes with --method auto" in refused(*named, "--encoder", "dinov2", "--method", "ce")
    ifnoise(*named, "--encoder", "dinov2", "--out", "run")
    metrics = metrics_of("run")
    assert "through" in metrics["columns"]["image"] and 0.1 < metrics["flipped_share"] < 0.4
    assert metrics["test_accuracy"] > 0.7 and metrics["average_precision"] > 0.5
    assert "Wrote 29 predictions" in ifnoise("predict", "run", "photos", "--out", "predicted.csv")


@pytest.mark.parametrize("agreement, in_half", [(0.999, True), (1.1, False)])
def test_bfloat16_is_used_only_where_its_features_agree(agreement, in_half, tmp_path, monkeypatch):
    source, images = hub.Pretrained.find(str(tiny_dinov2(tmp_path / "dinov2"))), made_images(4, 2, 28)[0]
    full = image_features._forward_for(source, 28, 1, images)(images)
    monkeypatch.setattr(frozen, "multiplies_in_bfloat16", lambda: True)
    monkeypatch.setattr(frozen, "_AGREEMENT", agreement)
    found = image_features._forward_for(source, 28, 1000, images)(images)
    assert (found != full).any() == in_half
    np.testing.assert_allclose(found, full, atol=0.1)
    monkeypatch.delattr(frozen, "_unit")  # the second time, nothing is compared
    np.testing.assert_array_equal(image_features._forward_for(source, 28, 1000, images)(images), found)


@pytest.mark.slow
def test_tv_if_mix_ranks_a_folder_from_one_run(photos, ifnoise, monkeypatch):
    photos[8].rename("photos/dog/stray.png")
    runs, original = [], method.train_chosen
    monkeypatch.setattr(
        method, "train_chosen", lambda *given, **more: runs.append(1) or original(*given, **more)
    )
    flags = ("--method", "tv-if-mix", "--image-size", 16, "--width", 4, "--epochs", 12, "--margins")
    assert "also trained on them" in ifnoise("train", "photos", "--pixels", *flags, "--out", "run")
    assert len(runs) == 1
    assert [read_rows(f"run/{name}.csv")[0]["id"] for name in ("label_issues", "margins")] == [
        "dog/stray.png"
    ] * 2
