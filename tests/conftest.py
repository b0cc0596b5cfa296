import os
import tempfile

# Set before JAX loads. Test processes share compiled programs, and touch neither a GPU nor the user's cache.
os.environ.setdefault("IFNOISE_TEST_FOLDER", tempfile.mkdtemp(prefix="ifnoise-tests-"))
os.environ.update(
    IFNOISE_CACHE=os.environ["IFNOISE_TEST_FOLDER"],
    JAX_COMPILATION_CACHE_DIR=os.path.join(os.environ["IFNOISE_TEST_FOLDER"], "compiled"),
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    JAX_DISABLE_MOST_OPTIMIZATIONS="1",  # on data this small, compiling is the whole cost
    JAX_PLATFORMS="cpu",
    HF_HUB_OFFLINE="1",
    OPENBLAS_NUM_THREADS="1",
)

import hypothesis  # noqa: E402
import pytest  # noqa: E402

from ifnoise_jax.cli import main

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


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
