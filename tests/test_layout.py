"""The package's shape: imports point one way, and each name means one thing."""

import ast
import collections
import inspect
import re

import ifnoise_jax
from ifnoise_jax import core, testing
from ifnoise_jax.audit.tasks.catalogue import TASKS
from ifnoise_jax.audit.tasks.interface import Task
from tests.helpers import ROOT, run_python

PACKAGE = ROOT / "ifnoise_jax"
# Imports point down these lists.
TOP = [
    "__main__", "cli", "audit", "testing", "training", "methods", "label_models", "datasets", "models",
    "rows", "support", "runtime", "errors", "core",
]  # fmt: skip
AUDIT = [
    "classifier", "commands", "review", "report", "finetuning", "store", "loading", "auto", "tasks",
    "inference", "estimation", "inputs", "learners", "encoders", "files", "data",
]  # fmt: skip


def parsed(path):
    return ast.parse(path.read_text("utf-8"))


def imported(path, for_types_too):
    """Each name that a module imports from this package, as its path from the top."""
    here, tree = path.relative_to(PACKAGE).parts[:-1], parsed(path)
    for node in tree.body:
        if isinstance(node, ast.If) and not for_types_too and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = (*here[: len(here) + 1 - node.level], *filter(None, (node.module or "").split(".")))
            yield from ((*module, each.name) for each in node.names if each.name != "__version__")
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert "ifnoise_jax" not in ast.unparse(node), path


def test_the_library_never_imports_the_audit_and_imports_point_down():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "audit/__init__.py"}:
        own = path.relative_to(PACKAGE).with_suffix("").parts
        assert {each[0] for each in imported(path, True)} <= set(TOP[TOP.index(own[0]) :]), path
        if own[0] == "audit":
            inner = {each[1] for each in imported(path, False) if each[0] == "audit"}
            assert inner <= set(AUDIT[AUDIT.index(own[1]) :]), path


def test_the_manual_lists_the_folders_in_that_order():
    listed = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    assert listed == [*TOP[3:], *AUDIT]


def asks_which_task(tree):
    """The expressions that compare something with a task's name, or test for a task's class."""
    classes = {each.__name__ for task in TASKS.values() for each in task.__mro__[: task.__mro__.index(Task)]}
    for node in ast.walk(tree):
        is_call = isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass")
        if is_call or isinstance(node, ast.Compare | ast.MatchValue | ast.MatchClass):
            for part in ast.walk(node):
                is_name = isinstance(part, ast.Constant) and part.value in TASKS
                is_field = isinstance(part, ast.Attribute) and ast.unparse(part).endswith("task.name")
                if (
                    is_name
                    or is_field
                    or (isinstance(part, ast.Name) and part.id in {*classes, "DEFAULT_TASK"})
                ):
                    yield ast.unparse(node)


def test_no_module_outside_the_tasks_asks_which_task_it_has():
    for branch in ('task == "tags"', "isinstance(task, MarkTask)", "state.task.name in names"):
        assert list(asks_which_task(ast.parse(branch)))
    outside = [*(PACKAGE / "audit").rglob("*.py"), *(PACKAGE / "cli").rglob("*.py")]
    for path in (each for each in outside if PACKAGE / "audit/tasks" not in each.parents):
        assert list(asks_which_task(parsed(path))) == [], path
    for path in PACKAGE.glob("audit/*/assets/*"):
        assert not re.search(r"""[=!]= ["'](classes|tags?|tokens|spans?)["']""", path.read_text("utf-8")), (
            path
        )


def test_every_class_has_a_name_of_its_own():
    sources = (path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    names = collections.Counter(
        name for source in sources for name in re.findall(r"^class (\w+)", source, re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_function_documents_its_arguments_and_result():
    named = [getattr(package, name) for package in (ifnoise_jax, core, testing) for name in package.__all__]
    for function in filter(inspect.isfunction, named):
        wanted = [f"{name}: " for name in inspect.signature(function).parameters]
        wanted += ["Returns:"] * (inspect.signature(function).return_annotation is not None)
        assert all(each in function.__doc__ for each in wanted), function.__name__


LIGHT = """
import sys
import chex, flax, jax, optax

stack = {name.partition(".")[0] for name in sys.modules} | sys.stdlib_module_names | {"ifnoise_jax"}


class OnlyTheStack:
    def find_spec(self, name, *rest):
        if name.partition(".")[0] not in stack:
            raise ModuleNotFoundError(name)


sys.meta_path.insert(0, OnlyTheStack())
from ifnoise_jax import core, make_correction

key, logits, labels = jax.random.key(0), jax.numpy.eye(3), jax.numpy.arange(3)
for method in ("tv-if", "forward"):
    correction = make_correction(method, num_classes=3, steps=2, batch_size=3, labels=labels)
    state = jax.jit(correction.loss)(key, correction.init(key), logits, labels)[1]
    state = correction.restore(correction.estimate(key, state, logits, labels))
    jax.jit(correction.judge)(state, logits, labels)
try:
    import pandas
except ModuleNotFoundError:
    print("light")
"""


def test_core_and_corrections_need_only_the_jax_stack():
    assert run_python("-c", LIGHT) == "light\n"
