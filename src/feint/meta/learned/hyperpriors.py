"""Learn hyperpriors from the evidence that tasks have left, by expectation-maximisation.

A task that has been played gives each group of weights a likelihood for its variance. The mixture
that makes all tasks' evidence likeliest is the prior that a new task should start from.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from feint.compiled import Floats2, Floats3
from feint.models.bayes.hyperprior import GRID, kinds_of_task
from feint.models.bayes.settings import Settings, hyperprior_of
from feint.models.ensemble import Ensemble

TaskEvidence = dict[str, Floats2]
"""By case: the likelihoods, by group and point of the grid."""

_STEPS = 60
_PRIOR_TASKS = 1.0  # How many tasks' worth each kind is pulled toward its start.
_LEAST_DEVIATION = 0.9  # Users' tasks differ more than any sample of them shows.


def evidence_of(model: Ensemble) -> TaskEvidence:
    classifier = {"classifier": model.classifier.likelihoods} if model.classifier.size else {}
    # A case that the task passed through was judged on its first few rounds.
    found = model.base.likelihoods
    return {case: found[case] for case in (model.base.case, "sizes") if case in found} | classifier


def fit_hyperpriors(start: Settings, tasks: Iterable[TaskEvidence]) -> Settings:
    by_case = defaultdict(list)
    for task in tasks:
        for case, likelihoods in task.items():
            by_case[case].append(likelihoods)
    fitted = {
        case: _fit(start.hyperpriors[case], np.array(found)) for case, found in by_case.items()
    }
    return Settings(start.values, start.hyperpriors | fitted)


def _fit(start: dict[str, Any], likelihoods: Floats3) -> dict[str, Any]:
    parts, logs = start, np.log(GRID)
    first_shares, first_centres, first_deviations = (
        np.array(start[name]) for name in ("shares", "centres", "deviations")
    )
    # A task says nothing of a group that it lacks, and must not slow down those that do.
    informed = (likelihoods.min(axis=-1) < 0.6)[:, None, :]
    for _ in range(_STEPS):
        kinds, chances = kinds_of_task(hyperprior_of(**parts), likelihoods[:, None])
        masses = np.einsum("tkg,tkgp->kgp", kinds[:, :, None] * informed, chances)
        counts = masses.sum(axis=-1) + _PRIOR_TASKS
        centres = (masses @ logs + _PRIOR_TASKS * first_centres) / counts
        squares = (masses * (logs - centres[..., None]) ** 2).sum(axis=-1)
        deviations = np.sqrt((squares + _PRIOR_TASKS * first_deviations**2) / counts)
        shares = kinds.sum(axis=0) + 2 * _PRIOR_TASKS * first_shares
        parts = {
            "shares": (shares / shares.sum()).tolist(),
            "centres": centres.tolist(),
            "deviations": deviations.clip(_LEAST_DEVIATION).tolist(),
        }
    return parts
