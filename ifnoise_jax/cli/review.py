"""`ifnoise review`."""

import functools
from argparse import Namespace

from ..audit.commands.review import review, write_sheets
from ..audit.commands.train import upgrade
from ..audit.commands.verdict_runs import reviewable
from ..audit.inputs.options import FileOptions
from ..errors import InputError
from ..runtime.process import tune_process
from .summary import Summary, summarize, tell


def run(arguments: Namespace) -> Summary:
    tune_process()
    folder = reviewable(arguments.run, tell)
    options = FileOptions.among(vars(arguments))
    if arguments.sheets is not None and (arguments.answers or arguments.refit):
        raise InputError(
            "--sheets deals the round that waits; apply the answers first, in a command of its own"
        )
    if arguments.data:
        upgrade(folder, arguments.data, tell)
    if arguments.answers or arguments.refit:
        return summarize(review(folder, arguments.answers, options, arguments.reviewer), folder)
    if arguments.sheets is not None:
        paths = [str(path) for path in write_sheets(folder, arguments.sheets)]
        step = "Take each back, in any order, with --answers FILE --reviewer NAME."
        return Summary("\n".join([*(f"Wrote {path}" for path in paths), step]), {"sheets": paths})
    from ..audit.review.server import serve
    from ..audit.review.session import Session

    refit = functools.partial(review, folder, None, options, arguments.reviewer)
    serve(Session(folder, arguments.reviewer, refit), arguments.port, not arguments.no_browser)
    stopped = f"Stopped. To apply any answers since the last refit, run `ifnoise review {folder} --refit`."
    return Summary(stopped, {"folder": str(folder)})
