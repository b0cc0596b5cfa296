"""Where downloads, features and compiled programs are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("IFNOISE_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("ifnoise_jax")
