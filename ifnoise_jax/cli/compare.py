"""`ifnoise compare`."""

from argparse import Namespace

from ..audit.commands.compare import Scoring
from ..audit.commands.train import start_comparison
from ..audit.inputs.options import DataOptions
from ..runtime.process import tune_process
from .summary import Summary, summarize, tell


def run(arguments: Namespace) -> Summary:
    tune_process()
    reading = DataOptions.among(vars(arguments))
    place = (arguments.out, arguments.overwrite, False)
    folder, metrics = start_comparison(
        arguments.data,
        reading,
        Scoring(arguments.metric, arguments.positive, arguments.threshold),
        arguments.seed,
        place,
        tell,
    )
    return summarize(metrics, folder)
