"""`ifnoise fine-tune`."""

from argparse import Namespace

from ..audit.commands.fine_tune import fine_tune
from ..runtime.process import tune_process
from .summary import Summary, summarize, tell


def run(arguments: Namespace) -> Summary:
    tune_process()
    return summarize(fine_tune(arguments.run, arguments.anyway, tell), arguments.run)
