import os
import platform
import shutil
import tempfile
from pathlib import Path

# Set before JAX loads. Tests touch no GPU, no network and none of the user's caches.
os.environ.setdefault("IFNOISE_TEST_FOLDER", tempfile.mkdtemp(prefix="ifnoise-tests-"))
COMPILED = Path(__file__).parent.parent / ".pytest_cache" / "compiled" / platform.node()
os.environ.update(
    IFNOISE_CACHE=os.environ["IFNOISE_TEST_FOLDER"],
    HF_HOME=os.environ["IFNOISE_TEST_FOLDER"],
    JAX_COMPILATION_CACHE_DIR=str(COMPILED),  # kept between runs
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    JAX_DISABLE_MOST_OPTIMIZATIONS="1",  # on data this small, compiling is the whole cost
    JAX_PLATFORMS="cpu",
    HF_HUB_OFFLINE="1",
    OPENBLAS_NUM_THREADS="1",
)

import hypothesis  # noqa: E402
import jax  # noqa: E402
import pytest  # noqa: E402

from ifnoise_jax.audit.auto import plans  # noqa: E402
from ifnoise_jax.cli import main  # noqa: E402
from ifnoise_jax.runtime.cache import trim  # noqa: E402
from tests.stand_ins import nearest_mean, nearest_mean_model  # noqa: E402

trim(COMPILED)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def room_for_programs():
    """Each compiled program keeps memory mappings, and XLA crashes at Linux's limit of 65,530."""
    mappings = Path("/proc/self/maps")
    if mappings.exists() and mappings.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()


@pytest.fixture
def ifnoise(tmp_path, monkeypatch, capsys):
    """Runs the command line in a fresh folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out + printed.err

    return run


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """Runs a command that must fail in one line, and returns the line."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=2):
        assert main(list(map(str, arguments))) == status
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.fixture
def no_fitting(monkeypatch):
    """For tests of what goes in and comes out: class means stand in for `auto`."""
    stand_in = plans.AutoRecipe(
        nearest_mean, lambda seed, task, data, posterior, *rest: nearest_mean_model(data, posterior)
    )
    monkeypatch.setitem(plans.RECIPES, "categorical", stand_in)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        pytest.skip("needs Chromium or Chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--disable-gpu", "--disable-quic"])
