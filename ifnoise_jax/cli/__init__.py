"""The `ifnoise` command. It imports the library only after parsing, so that --help answers at once."""

import atexit
import contextlib
import gc
import importlib
import io
import json
import os
import sys
from collections.abc import Sequence

from ..errors import InputError, Terminated, TrainingError
from ..runtime.allocator import keep_freed_memory, may_have_an_accelerator
from .arguments import parse
from .summary import printable


def _own_the_process() -> None:
    # Between products, BLAS's threads would spin on the cores that XLA needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Imports make objects that live to the end. Searching them for cycles, then and at exit, is time lost.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if not may_have_an_accelerator():
        keep_freed_memory()


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for bad input, 1 for a run that failed, 128 + the signal for one stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the letters of a user's names
    if argv is None:
        _own_the_process()
    distributed = False
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        if arguments.command == "train":
            hosts = (arguments.coordinator, arguments.processes, arguments.process_id)
            distributed = arguments.distributed = arguments.distributed or hosts != (None, None, None)
        with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
            outcome = importlib.import_module(f".{arguments.command}".replace("-", "_"), __name__).run(
                arguments
            )
        if outcome:
            print(json.dumps(outcome.figures, indent=2) if arguments.json else printable(outcome.text))
        return outcome.status if outcome else 0
    except BrokenPipeError:
        return 141
    except KeyboardInterrupt:
        message = "interrupted; answers are kept, and train --resume continues from the last checkpoint"
        status = 130
    except (InputError, TrainingError, OSError, MemoryError) as error:
        message = str(error) or "out of memory; use less data or a smaller batch"
        status = 2 if isinstance(error, InputError) else 143 if isinstance(error, Terminated) else 1
    except Exception as error:
        if not distributed:
            raise
        message = f"this host stopped, perhaps because another was lost ({error}); --resume continues"
        status = 1
    print("ifnoise: error:", printable(" ".join(message.splitlines())), file=sys.stderr, flush=True)
    if distributed and argv is None:
        os._exit(status)  # an orderly exit would wait for hosts that may never come
    return status
