"""Each epoch's figures in TensorBoard: pip install tensorboardX; python examples/log_to_tensorboard.py"""

from tensorboardX import SummaryWriter

from ifnoise_jax import add_noise, load_dataset, train


def main(folder: str = "logs", epochs: int = 20) -> None:
    digits = load_dataset("digits")
    labels = add_noise(0, digits.train_inputs, digits.train_labels, "pair:0.3").labels
    with SummaryWriter(folder) as writer:

        def log(figures):
            for name in figures.keys() - {"epoch", "stage"}:
                writer.add_scalar(name, figures[name], figures["epoch"])

        train(0, digits.train_inputs, labels, "tv-if", "mlp", epochs=epochs, callback=log)


if __name__ == "__main__":
    main()
