"""Fine-tunes a pretrained text encoder through `tv-if`: python examples/fine_tune_text.py texts.csv

The file has the columns "text" and "label". The encoder is downloaded on first use.
"""

import sys

import flax.linen as nn
import jax
import optax
import pandas as pd

from ifnoise_jax import load_text_encoder, train


class Classifier(nn.Module):
    encoder: nn.Module
    num_classes: int

    @nn.compact
    def __call__(self, tokens):
        mask = tokens["mask"][..., None]
        pooled = (self.encoder(tokens["ids"], tokens["mask"]) * mask).sum(1) / mask.sum(1)
        return nn.Dense(self.num_classes)(pooled)


def fine_tune(table, name="sentence-transformers/all-MiniLM-L6-v2", length=64, rate=1e-4, epochs=4):
    encoder, pretrained, tokenize = load_text_encoder(name)
    labels, names = pd.factorize(table["label"], sort=True)
    network = Classifier(encoder, len(names))
    params = network.init(jax.random.key(0), tokenize(["a text"], length))["params"]
    bound = network.bind({"params": {**params, "encoder": pretrained["params"]}})
    tokens = tokenize(table["text"], length)
    result = train(
        0, tokens, labels, "tv-if", bound, optimizer=optax.adamw(rate), epochs=epochs, batch_size=32
    )
    return names[result.model.predict(tokens)], pd.DataFrame(result.transition_matrix, names, names)


if __name__ == "__main__":
    print(fine_tune(pd.read_csv(sys.argv[1]))[1].round(2))
