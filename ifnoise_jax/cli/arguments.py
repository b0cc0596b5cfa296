"""The commands and their flags."""

import argparse
import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ..errors import InputError
from ..support.paths import as_path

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


def _folder(text: str) -> Any:
    try:
        return as_path(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text.removesuffix("%").replace(",", "."))):
            return number / (100 if text.endswith("%") else 1)
    raise argparse.ArgumentTypeError(f"takes a number, or a percentage such as 5%, not {text!r}")


def _add_spelling(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, where 1,234 leaves it open")
    add("--dates", choices=("dmy", "mdy"), help="the order in dates, where 01/02/2024 leaves it open")
    add("--encoding", metavar="NAME", help="of a text file that is not UTF-8, such as cp1252 or utf-16")
    add("--no-header", action="store_true", help="the first line is data; the columns are called 1, 2, 3...")
    add("--header-line", type=int, metavar="N", help="the line that holds the columns' names")
    add("--separator", metavar="CHARACTER", help="between cells; tab is a tab")
    add(
        "--quotes",
        choices=("standard", "literal"),
        help="whether quotation marks wrap cells or are plain text",
    )
    add("--words", metavar="COLUMN", help="for --task tokens: the words, or the text; a number in CoNLL")
    add("--part", metavar="NAME", help="of a folder with several, such as train_sft")
    add("--image-root", metavar="FOLDER", help="where the images are; default: the table's folder")
    add("--keep-rows", action="store_true", help="keep rows that look like units, totals or the header again")


def _add_review(review: argparse.ArgumentParser) -> None:
    add = review.add_argument
    add("run", type=_folder, metavar="RUN", help="a run folder")
    add(
        "--answers",
        type=Path,
        metavar="FILE",
        help="review_queue.csv, with true_label filled in from the top",
    )
    add("--reviewer", metavar="NAME", help="who gives the answers; default: your login name")
    add("--sheets", type=int, metavar="N", help="deal the round into N sheets for N people, and open no page")
    add("--refit", action="store_true", help="apply the answers given so far, and open no page")
    add("--data", type=Path, metavar="DATA", help="the training data, once, for a run of release 0.1")
    add("--port", type=int, default=0, metavar="N", help="of the page, on this machine alone; default: any")
    add("--no-browser", action="store_true", help="only print the page's address")
    _add_spelling(review.add_argument_group("the file of answers"))


def _add_labels(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add(
        "--label",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="several are several annotators",
    )
    add("--id", metavar="COLUMN", help="names each row in the outputs")
    add("--annotator", metavar="COLUMN", help="who gave each label, where a line is a vote; see --id")
    add("--votes", type=Path, metavar="FILE", help="the labels, a line a vote, apart from the data")
    add(
        "--as-classes",
        action="store_true",
        help="take labels that look like lists or measurements as classes",
    )
    add("--no-vote", action="append", default=[], metavar="VALUE", help="a label that stands for none")
    add(
        "--task",
        metavar="NAME",
        help="classes: one a row (the default); tags: any number a row; tokens: a tag for each word; "
        "ratings: a number; pairs: the better of two answers",
    )
    add(
        "--pair",
        nargs=2,
        default=[],
        metavar=("A", "B"),
        help="the two answers' columns, if not chosen and rejected",
    )
    add("--tag-separator", metavar="TEXT", help="between the tags in a cell; default: | or ; or a comma")
    add(
        "--predictions", type=Path, action="extend", nargs="+", default=[], metavar="FILE",
        help="a model's, with the id and either a column of probabilities for each class or one of labels",
    )  # fmt: skip
    add("--predicted", metavar="COLUMN", help="the predicted label in those files, where several could be")
    add(
        "--reviews",
        type=Path,
        action="extend",
        nargs="+",
        default=[],
        metavar="RUN",
        help="carry over earlier runs' reviews",
    )
    add(
        "--rename",
        action="extend",
        nargs="+",
        default=[],
        metavar="OLD=NEW",
        help="rename or merge classes, in answers too",
    )
    add("--gold", metavar="COLUMN", help="true labels on some rows, which you declare to be a random sample")
    add("--by", metavar="COLUMN", help="measure each group's true rates, and their differences")


def _add_labelled_data(command: argparse.ArgumentParser, title: str) -> None:
    command.add_argument("data", type=Path, metavar="DATA", help="a table or a folder of images, with labels")
    command.add_argument("--out", type=_folder, metavar="FOLDER", help="default: a new one under runs/")
    command.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    _add_labels(command.add_argument_group(title))
    _add_spelling(command.add_argument_group("how a file is written"))


def _add_jobs(commands: Any) -> None:
    check = commands.add_parser("check", help="judge newly labelled rows by a run", allow_abbrev=False)
    check.add_argument("run", type=_folder, metavar="RUN", help="a run folder")
    _add_labelled_data(check, "the labels; by default the columns are named as in the run")
    check.add_argument("--verified", metavar="COLUMN", help="marks the rows that someone has checked")
    check.add_argument("--verified-by", metavar="NAME", help="the annotator whose labels those are")
    check.add_argument("--truth", metavar="COLUMN", help="the true labels; they score and do nothing else")

    compare = commands.add_parser(
        "compare", help="measure which model is better, though labels are wrong", allow_abbrev=False
    )
    _add_labelled_data(compare, "the labels and the models")
    compare.add_argument(
        "--ignore", action="extend", nargs="+", default=[], metavar="COLUMN", help="not to show reviewers"
    )
    add = compare.add_argument
    add("--metric", metavar="NAME", help="accuracy, f1, macro-f1, precision or recall")
    add(
        "--positive",
        metavar="NAME",
        help="the class, tag or type that counts; default: the rare class, or else 1 or yes",
    )
    add("--threshold", type=_number, metavar="SHARE", help="the probability from which that is predicted")
    add("--seed", type=int, default=0)

    add = commands.add_parser(
        "fine-tune", help="train a run's encoder too, for a better model", allow_abbrev=False
    ).add_argument
    add("run", type=_folder, metavar="RUN", help="a run folder")
    add("--anyway", action="store_true", help="start even if it will take hours on this CPU")
    add = commands.add_parser(
        "export", help="write a run's rows with corrected labels", allow_abbrev=False
    ).add_argument
    add("run", type=_folder, metavar="RUN", help="a run folder")
    add("--out", type=Path, metavar="FILE", help="CSV, TSV, xlsx, Parquet, JSON or CoNLL")
    add("--model", type=Path, metavar="FOLDER", help="write the fine-tuned network instead, for transformers")
    add(
        "--changes",
        choices=("evidence", "reviewed", "all"),
        default="evidence",
        help="which labels to change: those with evidence for it (the default), reviewers' answers alone, "
        "or every suggestion",
    )
    add("--soft", "--probabilities", action="store_true", help="also write each class's probability")
    add(
        "--label-studio", action="store_true", help="write the flagged rows as tasks for Label Studio instead"
    )
    add("--overwrite", action="store_true", help="replace --out if it exists")


def _add_train(train: argparse.ArgumentParser) -> None:
    add = train.add_argument
    add(
        "data",
        nargs="+",
        metavar="DATA",
        help="one or several tables: a CSV, TSV, JSON, JSON Lines, xlsx, Parquet, npz or CoNLL file; "
        "a saved Hugging Face data set; "
        "a folder with a subfolder of images for each class; "
        "or digits, mnist, fashion-mnist, svhn, cifar10, cifar100, clothing1m, tfds:NAME",
    )
    add("--method", help="default: auto for your own data, tv-if for a named set")
    add("--model", help="linear, mlp, cnn, resnet18 and more (default: cnn from 16 x 16 pixels, else mlp)")
    add("--seed", type=int, default=0)
    add("--epochs", dest=f"{_SETTING}epochs", metavar="N", help="the total over all stages")
    add(
        "--out",
        type=_folder,
        metavar="FOLDER",
        help="local, or remote as in gs://bucket/run; default: a new one under runs/",
    )
    existing = train.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    existing.add_argument("--resume", action="store_true", help="continue the run in --out")

    own = train.add_argument_group("your own data")
    _add_labels(own)
    add = own.add_argument
    add(
        "--group",
        metavar="COLUMN",
        help="keeps rows such as one patient's together; default: one is looked for, which none turns off",
    )
    add(
        "--kind",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN=KIND",
        help="numbers, categories, text, dates, times, vectors or images",
    )
    add(
        "--encoder",
        action="append",
        default=[],
        metavar="NAME|FOLDER|none",
        help="a BERT-family model for text, or a DINOv2 for images, a named set's too",
    )
    add("--ignore", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--verified", metavar="COLUMN", help="marks the rows that someone has checked")
    add("--verified-by", metavar="NAME", help="the annotator, or the column of labels, that was checked")
    add("--truth", metavar="COLUMN", help="the true labels; they score and do nothing else")
    add("--test", type=Path, metavar="FILE", help="data to score the model on")
    add("--fine-tune", action="store_true", help="then train the encoder too, as `ifnoise fine-tune` does")
    add("--pixels", action="store_true", help="train on the images' pixels, with no pretrained encoder")
    add("--image-size", type=int, metavar="PIXELS", help="default: 224, or 32 with --pixels")
    _add_spelling(train.add_argument_group("how a file is written"))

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


def parse(argv: Sequence[str]) -> argparse.Namespace:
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
    predict.add_argument("run", type=_folder, metavar="RUN", help="a run folder")
    predict.add_argument("data", type=Path, metavar="DATA", help="data like the run's; it needs no labels")
    predict.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="CSV, TSV, xlsx, Parquet, JSON or CoNLL"
    )
    predict.add_argument("--probabilities", action="store_true", help="write every class's probability")
    predict.add_argument("--overwrite", action="store_true", help="replace --out if it exists")
    _add_spelling(predict.add_argument_group("tables"))
    _add_review(
        commands.add_parser(
            "review", help="check some labels, in a browser or a spreadsheet", allow_abbrev=False
        )
    )
    report = commands.add_parser("report", help="make a run's report again", allow_abbrev=False)
    report.add_argument("run", type=_folder, metavar="RUN", help="a run folder")
    report.add_argument(
        "--fail-above",
        type=_number,
        metavar="SHARE",
        help="such as 0.05 or 5%%: exit with 0 only if reviews show that at most this share of the labels is "
        "wrong; with 3 if they show more; with 4 if they do not show either yet",
    )
    add = report.add_argument
    add(
        "--fail-below",
        type=_number,
        metavar="SHARE",
        help="likewise, for a figure that must be at least this",
    )
    add(
        "--figure",
        metavar="NAME",
        help="for the gate, in place of the wrong labels; such as class_shares.pass",
    )
    add(
        "--width",
        type=_number,
        metavar="SHARE",
        help="say how many more answers would narrow its interval to this",
    )
    add("--by", metavar="COLUMN", help="measure each group's true rates, and their differences")
    _add_jobs(commands)
    commands.add_parser("methods", help="list the methods and models, with their settings")
    for command in commands.choices.values():
        command.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")

    # Any other flag of `train` is a setting. The library knows them, and checks them.
    for flag in {word.partition("=")[0] for word in argv if word.startswith("--") and len(word) > 2}:
        if flag not in train._option_string_actions:
            name = _SETTING + flag[2:].replace("-", "_")
            train.add_argument(flag, dest=name, nargs="?", const="true", help=argparse.SUPPRESS)
    return parser.parse_args(argv)


def settings_among(arguments: argparse.Namespace) -> dict[str, str]:
    given = sorted((name, value) for name, value in vars(arguments).items() if name.startswith(_SETTING))
    return {name.removeprefix(_SETTING): value for name, value in given if value is not None}
