"""`ifnoise export`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ..audit.commands.export import ExportedRows
from ..audit.commands.fine_tune import export_network
from ..audit.commands.label_studio import label_studio_tasks
from ..audit.files.formats.catalogue import is_conll, suffix_of, writer_for
from ..audit.files.run_files import CONFIG, read_json
from ..audit.files.sheets import counted
from ..audit.report.findings import review_command
from ..audit.store.state import load_state
from ..audit.tasks.catalogue import task_named
from ..errors import InputError
from ..runtime.process import tune_process
from .output_file import require_free, write_whole
from .summary import Summary


def _change_lines(exported: ExportedRows, folder: Path) -> Iterator[str]:
    by_evidence = ", ".join(f"{name}: {count:,}" for name, count in exported.changes.items())
    total = sum(exported.changes.values())
    yield (
        f"Changed {counted(total, 'label')}, by their evidence ({by_evidence})."
        if total
        else "Changed no label."
    )
    if exported.held_back:
        yield (
            f"Kept {counted(exported.held_back, 'label that looks', 'labels that look')} wrong; their weight "
            f"carries the doubt. `{review_command(str(folder))}` can settle them, and --changes all changes "
            "them."
        )


def _network(run: Path, out: Path) -> Summary:
    about = export_network(run, out)
    scores = {
        name: about["alone"][f"test_{name}"]
        for name in ("accuracy", "f1", "error")
        if f"test_{name}" in about.get("alone", ())
    }
    scored = "".join(f" Alone, its test {name} is {value:.3f}." for name, value in scores.items())
    text = (
        f"Wrote the network to {out}. It reads {about['input_form']}. "
        f"It is {about['share']:.0%} of the "
        f"run's model.{scored or ' The run has no --test, so it was not scored alone.'}"
    )
    return Summary(text, {"out": str(out), **about})


def run(arguments: Namespace) -> Summary:
    tune_process()
    if (arguments.out is None) == (arguments.model is None):
        raise InputError(
            "give either --out FILE, for the rows, or --model FOLDER, for the fine-tuned network"
        )
    if arguments.model:
        return _network(arguments.run, arguments.model)
    out = arguments.out
    folder = arguments.run
    suffix = suffix_of(arguments.out).lower()
    config = read_json(folder / CONFIG)
    checked = load_state(folder).checked or {}
    reads_conll = task_named(config.get("task")).reads_conll
    require_free(
        arguments,
        [Path(checked["source"])] if checked.get("source") else [],
    )
    if arguments.label_studio:
        if suffix != ".json":
            raise InputError("Label Studio imports tasks from JSON, so --out must end in .json")
        tasks, interface = label_studio_tasks(folder)
        write_whole(out, lambda path: writer_for(path)(path, tasks))
        text = (
            f"Wrote {counted(len(tasks['data']), 'task')} to {out}. Import them into a project with this "
            f"labelling interface:\n{interface}\nThen take its export back with `ifnoise review {folder} "
            "--answers FILE`."
        )
        return Summary(text, {"out": str(out), "tasks": len(tasks["data"]), "interface": interface})
    if (by_word := is_conll(out, reads_conll)) and arguments.soft:
        raise InputError("a CoNLL file holds tags alone; for --soft, write .jsonl")
    exported = ExportedRows(folder, out.absolute().parent, arguments.soft, arguments.changes, by_word)
    write_whole(out, exported.write)
    count = len(exported.lines)
    lines = [f"Wrote {counted(count, 'row')} to {out}", *_change_lines(exported, folder), *exported.notes]
    figures = {"out": str(out), "rows": count, "changes": exported.changes, "held_back": exported.held_back}
    return Summary("\n".join(lines), figures | {"notes": exported.notes})
