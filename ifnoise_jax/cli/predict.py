"""`ifnoise predict`."""

import sys
from argparse import Namespace

from ..audit.commands.predict import Predictor
from ..audit.files.formats.catalogue import is_conll, writer_for
from ..audit.files.sheets import counted
from ..audit.inputs.options import FileOptions
from ..errors import InputError
from .output_file import require_free, write_whole
from .summary import Summary, printable


def run(arguments: Namespace) -> Summary:
    if not arguments.data.exists():
        raise InputError(f"there is no file or folder {arguments.data}")
    require_free(arguments, [arguments.data])
    out = arguments.out
    predictor = Predictor(arguments.run)
    if predictor.compiles:
        from ..runtime.process import tune_process

        tune_process()
    by_word = is_conll(out, predictor.task.reads_conll)
    if by_word and arguments.probabilities:
        raise InputError("a CoNLL file holds tags alone; for --probabilities, write .jsonl")
    found = predictor.predict(arguments.data, FileOptions.among(vars(arguments)), by_word)
    notes = found.notes
    labels = found.labels
    columns = found.columns | found.probability_columns if arguments.probabilities else found.columns
    write_whole(out, lambda path: writer_for(path, by_word)(path, columns))
    for note in notes:
        print(printable(note), file=sys.stderr)
    count = sum(each is not None for each in labels)
    return Summary(
        f"Wrote {counted(count, 'prediction')} to {out}",
        {"out": str(out), "predictions": count, "notes": notes},
    )
