"""`ifnoise check`."""

from argparse import Namespace

from ..audit.commands.train import start_check
from ..runtime.process import tune_process
from .summary import Summary, summarize, tell


def run(arguments: Namespace) -> Summary:
    tune_process()
    flags = {name: value for name, value in vars(arguments).items() if value}
    folder, metrics = start_check(
        arguments.run, arguments.data, flags, (arguments.out, arguments.overwrite, False), tell
    )
    return summarize(metrics, folder)
