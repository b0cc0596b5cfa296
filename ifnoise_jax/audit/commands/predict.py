"""A run's model on new data, read as its training data was."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ...errors import InputError
from ...models.model_files import as_damage, read_model_files
from ...models.terms import SUM, THRESHOLDS, logits_in_parts
from ...rows.arrays import check_inputs
from ...rows.features import Features
from ...support.checksums import is_intact, sealed
from ..encoders.interface import Encoder
from ..encoders.preprocessing import Preprocessing
from ..files.formats.image_folders import FOLDER_IMAGE
from ..files.formats.npz import is_arrays, read_arrays
from ..files.run_files import (
    CONFIG,
    FORMAT_VERSION,
    METRICS,
    PREPROCESSING,
    PREPROCESSING_ARRAYS,
    read_json,
    write_json,
)
from ..files.sheets import row_numbers
from ..inputs.labels import examples_of, first_lines
from ..inputs.options import FileOptions, Source
from ..inputs.previews import Previews
from ..store.network import load_network
from ..tasks.catalogue import stored_task
from ..tasks.interface import Task
from ..tasks.records import NewRows, Predicted

if TYPE_CHECKING:
    from ..loading.training_data import OwnData


def write_preprocessing(out: Path, data: "OwnData") -> None:
    table, arrays = data.table.preprocessing.stored() if data.table else (None, {})
    task = data.voting.task
    description = {
        "format_version": FORMAT_VERSION,
        "class_names": data.voting.task.class_names,
        "id": data.id_column,
        "array": data.features_name,
        "table": table,
        "task": task.name,
        "types": task.types,
        "spelling": task.spelling,
    }
    (out / PREPROCESSING_ARRAYS).write_bytes(stored := save(arrays))
    write_json(out / PREPROCESSING, sealed(description, stored))


class Predictor:
    def __init__(self, folder: Path, with_network: bool = True) -> None:
        self.folder = folder
        self.stored = read_json(folder / CONFIG)
        if self.stored.get("has_no_model"):
            raise InputError(
                f"{folder} checked a batch or compared models, so it holds none; use a run that trained"
            )
        if "columns" in read_json(folder / METRICS):
            self.stored = read_json(folder / PREPROCESSING)
        self.files = read_model_files(folder)
        self.network = load_network(folder) if with_network else None
        self.task = stored_task(self.stored)
        self.id_column = self.stored.get("id")
        num_outputs = self.task.units_per_example * self.task.num_classes
        if num_outputs != self.files.num_classes and self.files.input_shape != (0,):
            raise InputError(f"the model in {folder} is damaged: its classes are not those of its run")
        with as_damage(folder):
            architecture = self.files.architecture or {}
            self._terms = architecture["settings"]["terms"] if architecture.get("name") == SUM else None

    @property
    def compiles(self) -> bool:
        """`auto`'s model runs in NumPy, so without an encoder JAX is never imported."""
        encoders = self.preprocessing.used if self.preprocessing else ()
        return self._terms is None or any(encoder.settings.get("model") for encoder in encoders)

    @functools.cached_property
    def _model(self) -> Any:
        from ...models.stored import load_model

        return load_model(self.folder)

    @functools.cached_property
    def backbone(self) -> Any:
        from ..finetuning.catalogue import stored_backbone

        return self.network and stored_backbone(self.network, self.task)

    def logits(self, task: Task, features: Features, previews: Callable[[], Previews] | None) -> np.ndarray:
        """Of the rows that `task` is bound to. A fine-tuned network reads their `previews`."""
        logits = self._frozen_logits(features)
        if not (self.network and previews):
            return logits
        sequences = self.backbone.read(task, previews())
        return self.network.blended(self.backbone.logits(self.network.params, sequences), logits)

    def _frozen_logits(self, features: Features) -> np.ndarray:
        if self._terms is None:
            return self._model.logits(features)
        features.require_shape(self.files.input_shape)
        return logits_in_parts(self._terms, self.files.variables["params"], features)

    @functools.cached_property
    def preprocessing(self) -> Preprocessing | None:
        if "table" not in self.stored:
            return None
        try:
            arrays = (self.folder / PREPROCESSING_ARRAYS).read_bytes()
            if not is_intact(self.stored, arrays):
                raise ValueError("its files do not match their checksum")
            return self.stored["table"] and Preprocessing.restored(self.stored["table"], load(arrays))
        except (KeyError, TypeError, ValueError, SafetensorError, FileNotFoundError) as error:
            raise InputError(
                f"the model in {self.folder} is damaged, in its preprocessing ({error})"
            ) from None

    def _table_rows(self, data: Source, spelling: FileOptions, preprocessing: Preprocessing) -> NewRows:
        if is_arrays(data) or isinstance(data, np.ndarray):
            raise InputError(f"{self.folder} was trained on a table or images, not on arrays")
        if not preprocessing.used:
            raise InputError(f"{self.folder} had votes and no features, so it has nothing to predict from")
        wanted = [*(encoder.column for encoder in preprocessing.used), *filter(None, [self.stored.get("id")])]
        sheet = spelling.open(data, wanted, for_training=False)
        sheet = preprocessing.as_trained(first_lines(sheet, examples_of(sheet, None, None)))
        features, readable, notes, _ = preprocessing.apply(sheet, spelling.conventions)
        id_column = sheet.find(self.stored.get("id") or "") if self.stored.get("id") else None
        id_column = id_column or sheet.id_column
        return NewRows(
            features,
            readable,
            [name.strip() for name in sheet.text(id_column)] if id_column else [],
            sheet.notes + notes,
            lambda: self.task.previews(sheet, preprocessing),
        )

    def _array_rows(self, data: Any, spelling: FileOptions) -> NewRows:
        shape = self.files.input_shape
        if not isinstance(data, Path):
            return NewRows(Features(check_inputs(data)), np.ones(len(data), bool), [], [])
        if not is_arrays(data) and len(shape) == 3 and shape[0] == shape[1] and shape[2] in (1, 3):
            pixels = Preprocessing(
                (Encoder(FOLDER_IMAGE, "images", "", settings={"levels": None}),), shape[0], True
            )
            rows = self._table_rows(data, spelling, pixels)
            return (
                rows._replace(features=Features(rows.features.dense.mean(-1, keepdims=True)))
                if shape[2] == 1
                else rows
            )
        if not is_arrays(data):
            raise InputError(
                f"this run was trained on arrays, so give an npz file with rows of shape {shape}"
            )
        arrays = read_arrays(data)
        stored = self.stored
        unfit = [name for name, array in arrays.named.items() if array.shape[1:] != shape]
        if len(unfit) == len(arrays.named):
            raise InputError(f"{data} holds no array with rows of shape {shape}")
        inputs = arrays.named[
            stored["array"] if stored.get("array") in arrays.named else arrays.features_name(unfit)
        ]
        ids = arrays.text_columns(stored["id"], len(inputs))[0] if stored.get("id") in arrays.named else []
        return NewRows(Features(check_inputs(inputs)), np.ones(len(inputs), bool), ids, [])

    def read_rows(self, data: Any, spelling: FileOptions) -> NewRows:
        known = self.preprocessing
        rows = self._table_rows(data, spelling, known) if known else self._array_rows(data, spelling)
        if not rows.ids and self.id_column:
            rows.notes.append(f"There is no column {self.id_column!r}, so the ids are row numbers.")
        return rows._replace(ids=rows.ids or row_numbers(len(rows.readable)))

    @property
    def thresholds(self) -> np.ndarray | None:
        if self.network and self.network.thresholds:
            return np.array(self.network.thresholds)
        return self.files.variables["params"].get(THRESHOLDS)

    def probabilities(
        self, task: Task, features: Features, previews: Callable[[], Previews] | None
    ) -> np.ndarray:
        """[U, K], for the units of `task`."""
        probs = task.probabilities(self.logits(task, features, previews))
        if not np.isfinite(probs).all():
            raise InputError(
                f"the model in {self.folder} is damaged, or these rows overflow it: it predicts no numbers"
            )
        return probs

    def predict(self, data: Any, spelling: FileOptions, as_conll: bool = False) -> Predicted:
        config = read_json(self.folder / CONFIG)
        settled: dict[str, Any] = {
            name: getattr(spelling, name) or config.get(name) for name in ("decimal", "dates")
        }
        return self.task.predict(self, data, dataclasses.replace(spelling, **settled), as_conll)
