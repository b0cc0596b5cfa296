"""Iterations that run out of steps say so, in the `ifnoise_jax` log."""

import logging


def report_unconverged(algorithm: str, steps: int) -> None:
    """At INFO, since these budgets are early stopping by design, and a user can do nothing about one."""
    logging.getLogger("ifnoise_jax").info(
        "%s did not converge in %d steps; its last iterate is used", algorithm, steps
    )
