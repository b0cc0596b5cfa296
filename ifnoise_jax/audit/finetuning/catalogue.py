"""The backbone that reads a run's rows, and the network that a run has stored."""

from ...models.hub import Pretrained
from ..store.network import StoredNetwork
from ..tasks.interface import Task
from .backbone import Backbone
from .budget import Reading
from .images import ImageBackbone
from .texts import TextBackbone


def backbone_for(reading: Reading, task: Task) -> Backbone:
    is_for_images = reading.source.settings().get("model_type") == "dinov2"
    return (ImageBackbone if is_for_images else TextBackbone)(reading, task)


def stored_backbone(network: StoredNetwork, task: Task) -> Backbone:
    source, *rest = network.reading
    return backbone_for(Reading(Pretrained(*source), *rest), task)
