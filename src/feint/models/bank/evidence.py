"""Prior variances from the evidence (MacKay, 1992), by one damped step at each refit."""

import numpy as np

from feint.compiled import Floats, Ints
from feint.models.bank.settings import Settings


def by_group(settings: Settings, name: str) -> Floats:
    return np.array([settings[f"{name}_{group}"] for group in ("intercept", "linear", "curved")])


def evidence_step(
    variances: Floats,
    usual: Floats,
    latitude: float,
    groups: Ints,
    squares: Floats,
    learned: Floats,
    copies: int,
) -> Floats:
    """Move each group's variance toward the mode of the evidence times a Student prior on its log.

    By feature, `squares` is the posterior means' summed squares over the prior variance, and
    `learned` is how many of its `copies` weights the data has pinned down.
    """
    slope = np.bincount(groups, squares - learned, len(variances)) / 2
    # The expected curvature, or the observed one where that is larger, so that no step overshoots.
    curvatures = np.maximum(learned**2 / copies, squares - learned)
    curvature = np.bincount(groups, curvatures, len(variances)) / 2
    away = np.log(variances / usual)
    pull = 1 / (latitude**2 + away**2 / 4)
    step = (slope - away * pull) / (curvature + pull)
    return variances * np.exp(step.clip(-1.0, 1.0))  # type: ignore[no-any-return]
