"""Any image classification set that TensorFlow Datasets has prepared as ArrayRecord."""

import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..errors import InputError
from ..support.images import open_image, square_pixels
from .dataset import Dataset, checked_labels
from .streams import ImageStream

_SIZE_WHERE_IT_VARIES = 224
_BYTES_TO_HOLD = 2**30


def _read_split(builder: Any, split: str, image_key: str, label_key: str) -> tuple[Any, np.ndarray]:
    import tensorflow_datasets as tfds

    # TFDS's own decoder would hand over a palette's indices, or CMYK's channels, as if they were colours.
    source = builder.as_data_source(split=split, decoders={image_key: tfds.decode.SkipDecoding()})
    labels = np.array([source[row][label_key] for row in range(len(source))])
    height, width, channels = builder.info.features[image_key].shape
    varies = None in (height, width)
    height, width = (_SIZE_WHERE_IT_VARIES,) * 2 if varies else (height, width)
    shape = (height, width, 1 if channels == 1 and not varies else 3)

    def read(row: int) -> np.ndarray:
        image = open_image(bytes(source[int(row)][image_key]), max(height, width))
        return (square_pixels(image, height) if varies else np.asarray(image))[..., : shape[2]]

    stream = ImageStream(read, np.arange(len(labels)), shape)
    return stream[:] if math.prod(stream.shape) <= _BYTES_TO_HOLD else stream, labels


def load_tfds(name: str, data_dir: Path | None) -> Dataset:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import read_only_builder

    prepare = (
        f"prepare it with `tfds build {name} --file_format=array_record`, which needs TensorFlow installed, "
        "and give its --data-dir"
    )
    try:  # from the stored files alone: no download, and none of the data set's own code
        builder = read_only_builder.builder_from_files(name, data_dir=data_dir and str(data_dir))
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise InputError(
            f"tfds:{name} is not in {data_dir or tfds.core.constants.DATA_DIR}; {prepare}"
        ) from None
    info = builder.info
    if info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise InputError(f"tfds:{name} is stored as TFRecord, which needs TensorFlow; {prepare}")
    features = dict(info.features.items())
    # The supervised keys may be nested, and may end with a weight.
    named = [*jax.tree.leaves(info.supervised_keys), "image", "label"]
    image_key, label_key = (
        next((key for key in named if isinstance(features.get(key), kind)), "")
        for kind in (tfds.features.Image, tfds.features.ClassLabel)
    )
    label: Any = features.get(label_key)
    if not (image_key and label_key):
        raise InputError(
            f"tfds:{name} is not an image classification set: it needs an Image and a ClassLabel"
        )

    def labelled(*splits: str) -> tuple[Any, np.ndarray]:
        for split in (split for split in splits if split in info.splits):
            try:
                images, labels = _read_split(builder, split, image_key, label_key)
            except (OSError, RuntimeError, IndexError) as error:
                raise InputError(f"{builder.data_dir} is damaged ({error}); prepare it again") from None
            if (labels >= 0).all():  # some sets withhold their test labels
                return images, checked_labels(labels, len(images), label.num_classes, builder.data_dir)
        raise InputError(f"tfds:{name} has no labelled split called {' or '.join(splits)}")

    return Dataset(f"tfds:{name}", *labelled("train"), *labelled("test", "validation"), tuple(label.names))
