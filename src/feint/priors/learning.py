"""`learn_prior`: which actions paid in past tasks, and how much each task still differed."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from feint.bandit.prior import Prior
from feint.compiled import Floats
from feint.meta.learned.hyperpriors import TaskEvidence, fit_hyperpriors
from feint.models.bayes.hyperprior import GROUPS
from feint.models.bayes.settings import shipped_settings
from feint.models.hierarchical import Hierarchical, one_thread
from feint.models.prior import PriorModel
from feint.models.prior.contents import Variances, encode
from feint.priors.pooling import Pool, PooledFit
from feint.priors.sources import listed, observations
from feint.priors.tasks import PastTask

MOST_TASKS = 1000
_MOST_ROUNDS = 400_000  # Of all tasks. Past that, each is thinned as soon as it is read.


def learn_prior(
    sources: Any, *, progress: Callable[[int, int | None], None] | None = None, **options: Any
) -> Prior:
    """Learn from past tasks that are like the next one. Give the result to `Bandit(prior=)`.

    `sources` has a log, a store, a bandit or a bandit's file for each task, or is a folder or a
    glob of them. `options` are those of `Bandit.fit`, for every log.
    """
    sources, tasks = listed(sources), []
    if not 0 < len(sources) <= MOST_TASKS:
        raise ValueError(f"{len(sources):,} past tasks were given. Give from 1 to {MOST_TASKS:,}.")
    for done, source in enumerate(sources, 1):
        name = os.fspath(source) if isinstance(source, os.PathLike) else f"Source {done}"
        try:
            turn = observations(source, options)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(error if name in str(error) else f"{name}: {error}") from None
        history, places = turn.history, turn.history.learned()
        if not len(places):
            raise ValueError(
                f"{name} has no rounds to learn from: it is new, or its history was forgotten. "
                "Give its log, or leave it out."
            )
        if np.ptp(history.rewards[places]):  # Rewards that never differ compare nothing.
            tasks.append(PastTask(turn))
            tasks[-1].thin(_MOST_ROUNDS // len(sources))
        if progress:
            progress(done, len(sources))
    if not tasks:
        raise ValueError("No past task has rewards that differ. Check the rewards' column.")

    with one_thread():
        fit = PooledFit(Pool(tasks))
        contents = fit.contents()
        model, scores = PriorModel(encode(contents)), fit.pool.by_task(fit.held_out)
        evidence = [_remaining(*pair, model) for pair in zip(tasks, scores, strict=True)]
    fitted = fit_hyperpriors(shipped_settings(), evidence).hyperpriors
    cases = sorted({case for task in evidence for case in task})
    return Prior(replace(contents, variances={case: _variances(**fitted[case]) for case in cases}))


def _remaining(task: PastTask, scores: Floats, prior: PriorModel) -> TaskEvidence:
    """The evidence for the effects that are left in a task, given the other tasks' `scores`."""
    turn, model = task.turn, Hierarchical()
    turn.prior, turn.has_prior, turn.history.offsets[task.sample.places] = prior, True, scores
    if turn.action_features.present:
        model.use_action_features()
    model.resize(turn.features.vocabulary.capacity, turn.known_actions.capacity)
    for _ in range(2):  # The second starts from the variances and the sizes that the first found.
        model.predictor.offset.weighed, model.predictor.offset.next_weight = True, 1.0
        model.refit(turn)
    return model.likelihoods


def _variances(shares: list[float], centres: Any, deviations: Any) -> Variances:
    by_group = (
        dict(zip(GROUPS, np.round(part, 4).T.tolist(), strict=True))
        for part in (centres, deviations)
    )
    return Variances(shares, *by_group)
