"""Any image classification set that TensorFlow Datasets has prepared as ArrayRecord."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError
from ..tables.images import square_pixels
from .dataset import Dataset, checked_labels
from .streams import ImageStream

_SIZE_WHERE_IT_VARIES = 224
_BYTES_TO_HOLD = 2**30


def _read_split(builder: Any, split: str, image_key: str, label_key: str) -> tuple[Any, np.ndarray]:
    import tensorflow_datasets as tfds

    source = builder.as_data_source(split=split)
    undecoded = builder.as_data_source(split=split, decoders={image_key: tfds.decode.SkipDecoding()})
    labels = np.array([undecoded[row][label_key] for row in range(len(undecoded))])
    shape = builder.info.features[image_key].shape
    varies = None in shape
    shape = (_SIZE_WHERE_IT_VARIES, _SIZE_WHERE_IT_VARIES, 3) if varies else shape

    def read(row: int) -> np.ndarray:
        pixels = np.asarray(source[int(row)][image_key])
        if varies:
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).convert("RGB")
            return square_pixels(image, _SIZE_WHERE_IT_VARIES)
        return pixels.reshape(shape)

    stream = ImageStream(read, np.arange(len(labels)), shape)
    return stream[:] if math.prod(stream.shape) <= _BYTES_TO_HOLD else stream, labels


def load_tfds(name: str, data_dir: Path | None) -> Dataset:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import read_only_builder

    prepare = f"prepare it with `tfds build {name} --file_format=array_record`, and give its --data-dir"
    try:  # from the stored files alone: no download, and none of the data set's own code
        builder = read_only_builder.builder_from_files(name, data_dir=data_dir and str(data_dir))
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise InputError(
            f"tfds:{name} is not in {data_dir or tfds.core.constants.DATA_DIR}; {prepare}"
        ) from None
    info = builder.info
    if info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise InputError(f"tfds:{name} is stored as TFRecord, which needs TensorFlow; {prepare}")
    image_key, label_key = info.supervised_keys or ("image", "label")
    image, label = (dict(info.features.items()).get(key) for key in (image_key, label_key))
    if not isinstance(image, tfds.features.Image) or not isinstance(label, tfds.features.ClassLabel):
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
