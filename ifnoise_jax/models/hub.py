"""A pretrained model's files, from the Hugging Face hub or from a folder. None of them is code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError

CONFIG, WEIGHTS = "config.json", "model.safetensors"
DINOV2 = "facebook/dinov2-small"
DINOV2_PATCH = 14
# The models that have been checked against their PyTorch outputs, or that a method's name stands for.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet34.a1_in1k": "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}


class Unreachable(InputError):
    """The model is not in the cache, and the hub did not give it."""


def _download(name: str, file: str, revision: str | None) -> Path | None:
    """None where the hub says that the model has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        known = try_to_load_from_cache(name, file, revision=revision) if revision else None
        if known is not None:
            return Path(known) if isinstance(known, str) else None
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the hub's client raises the errors of whichever HTTP library it uses
        if type(error).__name__ in ("EntryNotFoundError", "RemoteEntryNotFoundError"):
            return None
        raise Unreachable(
            f"could not get {name} from the Hugging Face hub ({type(error).__name__}); run "
            f"`hf download {name}{f' --revision {revision}' * bool(revision)}` where there is a network, "
            "and point HF_HOME at its cache"
        ) from error


def _folder_digest(folder: Path) -> str:
    summary = hashlib.sha256()
    for path in sorted(
        [*folder.glob("*.json"), *folder.glob("*/config.json"), *folder.glob("**/*.safetensors")]
    ):
        with path.open("rb") as file:
            summary.update(hashlib.file_digest(file, "sha256").digest())
    return summary.hexdigest()[:40]


class Pretrained(NamedTuple):
    """`revision` is the hub's commit, or the digest of a folder's files. It keys the cached features."""

    name: str
    revision: str

    @classmethod
    def find(cls, name: str) -> "Pretrained":
        if (folder := Path(name)).is_dir():
            return cls(str(folder.resolve()), _folder_digest(folder))
        if name.count("/") > 1 or name.startswith((".", "/", "~")):
            raise InputError(f"there is no folder {name}")
        if name in REVISIONS:
            return cls(name, REVISIONS[name])
        if (config := _download(name, CONFIG, None)) is None:
            raise InputError(f"{name} has no {CONFIG}, so it is no model that ifnoise can read")
        return cls(name, config.parent.name)

    def require_unchanged(self) -> None:
        if Path(self.name).is_absolute() and self.find(self.name) != self:
            raise InputError(f"the encoder in {self.name} has changed since the model was trained")

    def file(self, file: str) -> Path | None:
        if not Path(self.name).is_absolute():
            return _download(self.name, file, self.revision)
        return path if (path := Path(self.name, file)).is_file() else None

    def require(self, file: str) -> Path:
        if (path := self.file(file)) is None:
            raise InputError(f"the model {self.name} has no {file}")
        return path

    def _optional(self, file: str) -> Path | None:
        """Offline or through a mirror, an absent file looks like no network. Its weights tell."""
        try:
            return self.file(file)
        except Unreachable:
            self.require(WEIGHTS)
            return None

    def settings(self, file: str = CONFIG, required: bool = True) -> Any:
        path = self.require(file) if required else self._optional(file)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError:
            raise InputError(f"{file} of the model {self.name} is damaged") from None

    def tensors(self, file: str = WEIGHTS) -> dict[str, np.ndarray]:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            return {
                name: tensor.astype(np.float32, copy=False)
                for name, tensor in load_file(self.require(file)).items()
            }
        except SafetensorError as error:
            raise InputError(f"{file} of the model {self.name} is damaged ({error})") from None


def torch_tensors(name: str, layer: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A dense layer's or a norm's, as PyTorch lays them out."""
    return {
        f"{name}.weight": layer["kernel"].T if "kernel" in layer else layer["scale"],
        f"{name}.bias": layer["bias"],
    }
