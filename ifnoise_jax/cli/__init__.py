"""The `ifnoise` command. It imports the library only after parsing, so that --help answers at once."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import __version__
from ..errors import InputError, Terminated, TrainingError

_SETTING = "setting:"
_TRAIN_HELP = """\
examples:
  ifnoise train reviews.csv --label topic --id ticket
  ifnoise train photos/
  ifnoise train fashion-mnist --noise idn:0.4 --method if-f

Any setting that `ifnoise methods` lists is a flag too: --gamma 0.2 --batch-size 64."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _add_spelling(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, where 1,234 leaves it open")
    add("--dates", choices=("dmy", "mdy"), help="the order in dates, where 01/02/2024 leaves it open")


def _add_train(train: argparse.ArgumentParser) -> None:
    add = train.add_argument
    add(
        "data",
        metavar="DATA",
        help="a CSV, TSV, xlsx, Parquet or npz file; a folder with a subfolder of images for each class; "
        "or digits, mnist, fashion-mnist, svhn, cifar10, cifar100, clothing1m, tfds:NAME",
    )
    add("--method", help="default: auto for your own data, tv-if for a named set")
    add("--model", help="linear, mlp, cnn, resnet18 and more (default: cnn from 16 x 16 pixels, else mlp)")
    add("--seed", type=int, default=0)
    add("--epochs", dest=f"{_SETTING}epochs", metavar="N", help="the total over all stages")
    add("--out", type=Path, metavar="FOLDER", help="the run folder; default: a new one under runs/")
    existing = train.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    existing.add_argument("--resume", action="store_true", help="continue the run in --out")

    own = train.add_argument_group("your own data")
    add = own.add_argument
    add(
        "--label",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="several are several annotators",
    )
    add("--id", metavar="COLUMN", help="names each row in the outputs")
    add("--ignore", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--verified", metavar="COLUMN", help="marks the rows that someone has checked")
    add("--truth", metavar="COLUMN", help="the true labels; they score and do nothing else")
    add("--test", type=Path, metavar="FILE", help="data to score the model on")
    add("--pixels", action="store_true", help="train on the images' pixels, with no pretrained encoder")
    add("--image-size", type=int, metavar="PIXELS", help="default: 224, or 32 with --pixels")
    _add_spelling(own)

    add = train.add_argument_group("named data sets").add_argument
    add(
        "--noise",
        metavar="KIND:RATE",
        help="idn, idn-shared, symm, pair, pair2, trid, rand; human:worst; file:PATH",
    )
    add("--data-dir", type=Path, metavar="FOLDER", help="where the set's official files are")

    add = train.add_argument_group("several hosts").add_argument
    add("--distributed", action="store_true", help="join the other hosts of a TPU pod or a Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="elsewhere: the address of process 0")
    add("--processes", type=int, metavar="N")
    add("--process-id", type=int, metavar="I")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="ifnoise", description="Learn from wrong labels.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser(
        "train",
        help="train a model; estimate the noise matrix; rank the wrong labels",
        usage="%(prog)s DATA [options]",
        epilog=_TRAIN_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    _add_train(train)
    predict = commands.add_parser("predict", help="label new data with a run's model", allow_abbrev=False)
    predict.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    predict.add_argument("data", type=Path, metavar="DATA", help="data like the run's; it needs no labels")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    predict.add_argument("--overwrite", action="store_true", help="replace --out if it exists")
    _add_spelling(predict.add_argument_group("tables"))
    commands.add_parser("methods", help="list the methods and models, with their settings")

    # Any other flag of `train` is a setting. The library knows them, and checks them.
    for flag in {word.partition("=")[0] for word in argv if word.startswith("--") and len(word) > 2}:
        if flag not in train._option_string_actions:
            name = _SETTING + flag[2:].replace("-", "_")
            train.add_argument(flag, dest=name, nargs="?", const="true", help=argparse.SUPPRESS)
    return parser.parse_args(argv)


def _dispatch(arguments: argparse.Namespace) -> None:
    if arguments.command == "methods":
        from .summary import describe_methods

        print(describe_methods())
    elif arguments.command == "predict":
        from ..runs.predict import predict_command

        predict_command(arguments)
    else:
        from .train import train_command

        given = sorted((name, value) for name, value in vars(arguments).items() if name.startswith(_SETTING))
        train_command(
            arguments, {name.removeprefix(_SETTING): value for name, value in given if value is not None}
        )


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for bad input, 1 for a run that failed, 128 + the signal for one stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the letters of a user's names
    distributed = False
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        if arguments.command == "train":
            hosts = (arguments.coordinator, arguments.processes, arguments.process_id)
            distributed = arguments.distributed = arguments.distributed or hosts != (None, None, None)
        _dispatch(arguments)
        return 0
    except BrokenPipeError:
        return 141
    except KeyboardInterrupt:
        message, status = "interrupted; --resume continues from the last checkpoint", 130
    except (InputError, TrainingError, OSError, MemoryError) as error:
        message = str(error) or "out of memory; use less data or a smaller batch"
        status = 2 if isinstance(error, InputError) else 143 if isinstance(error, Terminated) else 1
    except Exception as error:
        if not distributed:
            raise
        message, status = (
            f"this host stopped, perhaps because another was lost ({error}); --resume continues",
            1,
        )
    print("ifnoise: error:", " ".join(message.splitlines()), file=sys.stderr, flush=True)
    if distributed and argv is None:
        os._exit(status)  # an orderly exit would wait for hosts that may never come
    return status
