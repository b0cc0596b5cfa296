import functools
import hashlib
import http.server
import pickle
import tarfile
import threading
import zipfile

import numpy as np
import pytest

from experiments.papers import made_data
from ifnoise_jax import InputError, load_dataset, train
from ifnoise_jax.datasets.official_files import Download, OfficialFiles, locate
from ifnoise_jax.datasets.planted import noisy_labels_of


@pytest.mark.parametrize(
    "name, classes, size, channels",
    [
        ("mnist", 10, 28, 1),
        ("fashion-mnist", 10, 28, 1),
        ("svhn", 10, 32, 3),
        ("cifar10", 10, 32, 3),
        ("cifar100", 100, 32, 3),
    ],
)
def test_official_layouts(name, classes, size, channels, tmp_path):
    made_data.WRITERS[name](tmp_path, 100)
    dataset, (images, labels) = (
        load_dataset(name, tmp_path),
        made_data.made_images(100, classes, size, channels),
    )
    np.testing.assert_array_equal(dataset.train_inputs, images)
    np.testing.assert_array_equal(dataset.test_labels, labels)

    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{largest.name} is truncated"):
        load_dataset(name, tmp_path)
    largest.unlink()
    with pytest.raises(InputError, match=f"{largest.name} is missing"):
        load_dataset(name, tmp_path)


def test_clothing1m_streams_into_training(tmp_path):
    made_data.write_clothing1m(tmp_path, 28)
    dataset = load_dataset("clothing1m", tmp_path)
    assert dataset.train_inputs.shape == (28, 224, 224, 3) and not dataset.clean
    streamed, held = (
        train(0, inputs, dataset.train_labels, "ce", "linear", epochs=2, learning_rate=1e-5).history
        for inputs in (dataset.train_inputs, dataset.train_inputs[:])
    )
    assert streamed[-1]["loss"] == pytest.approx(held[-1]["loss"], rel=1e-3)
    (tmp_path / "images/3/3.jpg").unlink()
    with pytest.raises(InputError, match="3.jpg is missing"):
        load_dataset("clothing1m", tmp_path)


def test_human_labels_are_read_and_code_is_not_run(tmp_path):
    made_data.write_cifar10(tmp_path, 100)
    dataset = load_dataset("cifar10", tmp_path)

    def read(content):
        with zipfile.ZipFile(tmp_path / "CIFAR-10_human.pt", "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(content, 2))
        return noisy_labels_of(None, dataset, "human:worst", tmp_path, None)

    worst = np.r_[np.full(10, 3), dataset.train_labels[10:]]
    assert read({"clean_label": dataset.train_labels, "worse_label": worst}).flipped_share == 0.09

    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError, match="asks to run"):
        read({"clean_label": Payload()})
    assert not (tmp_path / "ran").exists()


def test_a_download_is_verified_unpacked_and_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("IFNOISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "rows.bin").write_bytes(b"rows")
    with tarfile.open(tmp_path / "set.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "rows.bin", "inner/rows.bin")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/set.tar.gz"
        with pytest.raises(InputError, match="checksum is wrong.*put set.tar.gz in"):
            locate(OfficialFiles("set", ("rows.bin",), (Download(address, "0" * 64),)), None)
        checksum = hashlib.sha256((tmp_path / "set.tar.gz").read_bytes()).hexdigest()
        files = OfficialFiles("set", ("rows.bin",), (Download(address, checksum),))
        found = locate(files, None)
        server.shutdown()
    assert found == locate(files, None) and found[0].read_bytes() == b"rows"


def test_a_prepared_tfds_set(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds
    from PIL import Image

    images, labels = made_data.made_images(12, 3, 8)

    class Colours(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "image": tfds.features.Image(shape=(8, 8, 3)),
                "label": tfds.features.ClassLabel(names=list("rgb")),
            }
            features = tfds.features.FeaturesDict({**features, "weight": np.float32})
            return tfds.core.DatasetInfo(
                builder=self, features=features, supervised_keys=("image", "label", "weight")
            )

        def _split_generators(self, manager):
            return {"train": self._generate_examples(), "test": self._generate_examples()}

        def _generate_examples(self):
            for row, (image, label) in enumerate(zip(images, labels, strict=True)):
                stored, mode = Image.fromarray(image), ("RGB", "P", "RGBA", "CMYK")[row % 4]
                lossless = Image.Quantize.MEDIANCUT  # for 256 colours or fewer; Pillow's default is not
                stored = stored.quantize(256, lossless) if mode == "P" else stored.convert(mode)
                stored.save(tmp_path / "image.png", "TIFF" if mode == "CMYK" else "PNG")
                yield (
                    row,
                    {"image": (tmp_path / "image.png").read_bytes(), "label": int(label), "weight": 1.0},
                )

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    Colours(data_dir=tmp_path, file_format="array_record").download_and_prepare()
    dataset = load_dataset("tfds:colours", tmp_path)
    assert dataset.class_names == ("r", "g", "b")
    found = {
        image.tobytes(): label
        for image, label in zip(dataset.train_inputs, dataset.train_labels, strict=True)
    }
    assert found == {image.tobytes(): label for image, label in zip(images, labels, strict=True)}
    with pytest.raises(InputError, match="tfds:other is not in.*needs TensorFlow"):
        load_dataset("tfds:other", tmp_path)
