"""A run's suspects, as tasks for Label Studio."""

import html
import re
from pathlib import Path

from ...errors import InputError
from ..files.added_columns import free_name
from ..review.answer_sheets import TASK_ID, shown_cells
from ..tasks.records import Columns
from .export import concluded


def label_studio_tasks(run: Path) -> tuple[Columns, str]:
    """The flagged rows that wait, worst first; and a labelling interface for them."""
    audit = concluded(run).audit
    state = audit.state
    issues = audit.issues
    rows = issues.ranking[(issues.flagged & ~audit.reviewed)[issues.ranking]].tolist()
    if not rows:
        raise InputError(f"no flagged row of {run} waits for an answer; `ifnoise review` samples the others")
    cells = shown_cells(state, rows) | {
        "given_label": [state.codebook.shown(state.given[row], row) for row in rows]
    }
    pictures = set(state.previews.pictures)
    # The interface names each field as a variable.
    variables: dict[str, str] = {}
    for name in cells:
        variable = re.sub(r"\W", "_", name, flags=re.ASCII)
        variables[name] = free_name(
            variable if variable[0].isalpha() else f"column_{variable}", [TASK_ID, *variables.values()]
        )
    data = [
        {TASK_ID: state.keys[row], **{variables[name]: column[place] for name, column in cells.items()}}
        for place, row in enumerate(rows)
    ]
    tags = {name: "Image" if name in pictures else "Text" for name in cells}
    shown = [
        f'<{tags[name]} name="shown{place}" value="${variables[name]}"/>' for place, name in enumerate(cells)
    ]
    tag, names, attributes = state.task.label_studio_control()
    choices = "".join(f'<{tag} value="{html.escape(name)}"/>' for name in names)
    control = f'<{tag}s name="true_label" toName="shown0"{attributes}>{choices}</{tag}s>'
    return {"data": data}, f"<View>{''.join(shown)}{control}</View>"
