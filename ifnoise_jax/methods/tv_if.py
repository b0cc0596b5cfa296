"""TV-IF, this library's own method: total variation and Information Fusion in one guarded run."""

from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import dirichlet_mean
from ..errors import InputError
from ..rows.labels import Votes
from ..support.settings import About
from .information_fusion import Correlation, fusion_method, guarded_fusion
from .plain import WarmUp
from .protocol import MethodState, Recipe, Snapshot, Stage
from .shared.corrections import first_stage, remainder
from .shared.guarded import Evening, Published
from .shared.sources import Source, identity_state, known_source
from .total_variation import DirichletGamma, DirichletPrior, Memory, guarded_tv, tvd

_HELD_OUT_ROWS_A_CLASS = 20


class Estimates(NamedTuple):
    """States that release 0.2 pickled name this class, and `Correction.restore` reads them."""

    posterior: Any
    fixed: Array
    heaviness: Array


def _refitted(snapshot: Snapshot) -> Array | None:
    """T by the likelihood of the held-out labels. None if too few rows are held out."""
    rows = snapshot.validation_rows
    if len(rows) == 0:
        return None
    logits = snapshot.logits(rows)
    if len(rows) < _HELD_OUT_ROWS_A_CLASS * logits.shape[1]:
        return None
    from ..label_models.em import likeliest_matrix  # it needs SciPy's solvers, which a correction does not

    classes, shares = map(np.asarray, snapshot.labels.take(rows))
    return jnp.asarray(likeliest_matrix(logits, Votes.from_columns(np.where(shares > 0, classes, -1))))


def _published_chain(first: Stage, known: Source | None, warm_up: float, correlation: float | None) -> Recipe:
    """TVD as published, then IF as published under TVD's last T."""

    def freeze(blank: MethodState, previous: MethodState) -> MethodState:
        return blank._replace(shared=dirichlet_mean(previous.shared.concentration)[None])

    method = fusion_method(known or Source(identity_state, None), correlation)
    second = Stage("fusion", method, remainder(warm_up), joins_schedule=True)
    if known:
        return first_stage(known, warm_up), second
    return first._replace(share=warm_up, choose="last"), second._replace(carry=freeze)


def tv_if(
    warm_up: WarmUp = 0.25,
    gamma: DirichletGamma = None,
    prior: DirichletPrior = None,
    memory: Memory = None,
    evening: Evening = 0.2,
    correlation: Correlation = None,
    forward_share: Annotated[
        float, About("the least weight on the Forward loss beside IF's, on even classes", 0, 1)
    ] = 0.35,
    tilt: Annotated[bool, About("let the features say where wrong labels go, with 3 to 32 classes")] = True,
    track: Annotated[bool, About("keep counting T through the second stage")] = True,
    refit: Annotated[bool, About("report a T refitted on the held-out rows")] = False,
    transition: Annotated[
        Any, About("a known T (an array, or a CSV file) in place of the counted one")
    ] = None,
    published: Published = False,
) -> Recipe:
    """Total variation, then Information Fusion too, each as far as the run's own evidence allows."""
    if isinstance(transition, str):
        raise InputError(
            f"tv-if learns its own T, so transition can only be a known matrix; if-f takes {transition}"
        )
    known = None if transition is None else known_source(transition)
    if published:
        return _published_chain(tvd(gamma, prior, memory, published=True)[0], known, warm_up, correlation)

    first = guarded_tv(gamma, prior, memory, evening)._replace(source=known, dense=not track)
    fusion = guarded_fusion(correlation)._replace(share=1 - forward_share)
    main = first._replace(fusion=fusion, tilt=tilt and not known)

    def freeze(blank: MethodState, previous: MethodState) -> MethodState:
        matrix = first.transition(previous).matrix()
        return blank._replace(shared=previous.shared._replace(pace=blank.shared.pace, bases=matrix[None]))

    if track or known:
        second = main.stage("fusion", warm_up, remainder(warm_up))
    else:
        frozen = main._replace(source=Source(identity_state, None))
        second = frozen.stage("fusion", warm_up, remainder(warm_up))._replace(carry=freeze)
    report = _refitted if refit and not known else None
    return first.stage("tvd", 0, warm_up), second._replace(report=report)
