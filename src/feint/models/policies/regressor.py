"""Cost-sensitive learning by regression, with any of scikit-learn's regressors as the oracle."""

import pydoc
from collections.abc import Sequence
from typing import Any

import numpy as np

from feint.compiled import Floats, Floats2, Ints, Part
from feint.extras import require
from feint.models._catalogue import unknown
from feint.models.policies._base import Policy, PolicyClass
from feint.models.policies._examples import Examples

MOST_FEATURES = MOST_ACTIONS = 256  # The most frequent of each are used.
_REACH = 5.0  # Deviations at which a feature is clipped.


class Regressor(PolicyClass):
    """The oracle regresses each action's reward on the context, and the policy takes the offered
    action with the highest prediction. So the oracle is approximate.

    `estimator` is `ridge`, `tree` or a scikit-learn regressor.
    """

    def __init__(self, estimator: object = "ridge") -> None:
        self.template = SavedRegressor(_prepared(estimator))
        super().__init__()

    def argmax(self, examples: Examples, rewards: Floats) -> Policy:
        if "layout" not in examples.notes:
            examples.notes["layout"] = RegressorLayout(examples)
        layout = examples.notes["layout"]
        advantages, (pairs, places) = examples.advantages(rewards), layout.outputs(examples)
        if not advantages[pairs].any():
            return None
        # The last output is abstention, which earns 0.
        targets = np.zeros((len(examples), len(layout.actions) + 1))
        targets[examples.pair_contexts[pairs], places] = advantages[pairs]
        fitted = self.template.fit(layout.inputs(examples), targets / np.abs(targets).max())
        return layout, fitted

    def apply(self, policy: Policy, examples: Examples) -> Floats:
        layout, fitted = policy
        pairs, places = layout.outputs(examples)
        predictions = fitted.predict(layout.inputs(examples))
        scores = np.zeros(len(examples.actions))
        scores[pairs] = predictions[examples.pair_contexts[pairs], places]
        highest = np.maximum.reduceat(scores, examples.pair_starts[:-1])
        leaders = scores == highest[examples.pair_contexts]
        return leaders / examples.totals(leaders)  # type: ignore[no-any-return]

    def log_size(self, examples: Examples) -> float:
        """The class is not finite, so this counts a linear model's parameters."""
        features, actions = len(examples.columns.keys), len(examples.action_keys) - 1
        return float((1 + min(features, MOST_FEATURES)) * min(actions, MOST_ACTIONS))


class RegressorLayout(Part):
    """The inputs and outputs of the regressors that were fitted to one set of examples."""

    keys: Ints
    centres: Floats
    spreads: Floats
    actions: Ints

    def __init__(self, examples: Examples) -> None:
        columns = examples.columns
        self.keys = _most_frequent(columns.keys, np.diff(columns.starts), MOST_FEATURES)
        offers = np.bincount(examples.action_indices)[1:]
        self.actions = _most_frequent(examples.action_keys[1:], offers, MOST_ACTIONS)
        self.centres, self.spreads = np.zeros((2, len(self.keys)))
        for place, key in enumerate(self.keys):
            values = examples.column(key)
            halves = values[values == values] / 2  # Their differences cannot overflow.
            low, middle, high = np.quantile(halves, [0.16, 0.5, 0.84], method="nearest")
            self.centres[place], self.spreads[place] = middle, (high - low) / 2 or np.ptp(halves)

    def inputs(self, examples: Examples) -> Floats2:
        """Scaled features, with 0 for a missing one and 1 for one that never varied."""
        if (note := f"inputs {id(self)}") not in examples.notes:
            entries, places = _places(self.keys, examples.keys)
            spreads = self.spreads[places]
            with np.errstate(all="ignore"):
                scores = (examples.values[entries] / 2 - self.centres[places]) / spreads
            inputs = np.zeros((len(examples), max(1, len(self.keys))))
            scores = np.where(spreads > 0, scores.clip(-_REACH, _REACH), 1.0)
            inputs[examples.entry_contexts[entries], places] = scores
            examples.notes[note] = self, inputs  # While it is kept, its id is not reused.
        return examples.notes[note][1]  # type: ignore[no-any-return]

    def outputs(self, examples: Examples) -> tuple[Ints, Ints]:
        """The pairs whose action has an output, and those outputs."""
        return _places(self.actions, examples.actions)


class SavedRegressor(Part):
    """A scikit-learn regressor, which skops saves without pickle."""

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def fit(self, inputs: Floats2, targets: Floats2) -> "SavedRegressor":
        from sklearn.base import clone

        return SavedRegressor(clone(self.regressor).fit(inputs, targets))

    def predict(self, inputs: Floats2) -> Floats2:
        return self.regressor.predict(inputs)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedRegressor, (self.regressor,)

    def __getstate__(self) -> dict[str, Any]:
        archive = _skops().dumps(self.regressor)
        if foreign := _foreign(_skops().get_untrusted_types(data=archive)):
            raise TypeError(
                f"The regressor uses {foreign[0]}, but a saved bandit can hold only scikit-learn's "
                "own classes. Pickle the bandit."
            )
        return {"archive": np.frombuffer(archive, np.uint8)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        archive = state["archive"].tobytes()
        names = _skops().get_untrusted_types(data=archive)
        self.regressor = _skops().loads(archive, sorted(set(names) - set(_foreign(names))))


def _skops() -> Any:
    return require("skops.io", extra="regressors", purpose="A regressor in a saved bandit")


def _foreign(names: Sequence[str]) -> list[str]:
    """All but scikit-learn's own classes: its modules also hold what they import."""

    def is_own(name: str) -> bool:
        found = pydoc.locate(name) if name.startswith("sklearn.") else None
        return isinstance(found, type) and found.__module__.startswith("sklearn.")

    return [name for name in names if not is_own(name)]


def _prepared(estimator: Any) -> Any:
    """A copy that fits many outputs, and that fits them the same way every time."""
    from sklearn import base, linear_model, multioutput, tree, utils

    if isinstance(estimator, str):
        named = {
            "ridge": linear_model.Ridge(),
            "tree": tree.DecisionTreeRegressor(max_depth=5, min_samples_leaf=5),
        }
        if estimator not in named:
            raise unknown("estimator", estimator, list(named))
        estimator = named[estimator]
    if not isinstance(estimator, base.BaseEstimator) or not base.is_regressor(estimator):
        raise TypeError(f"estimator is {estimator!r}, but must be a scikit-learn regressor.")
    unseeded = {
        name: 0
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    }
    copy = base.clone(estimator).set_params(**unseeded)
    many = utils.get_tags(copy).target_tags.multi_output
    return copy if many else multioutput.MultiOutputRegressor(copy)


def _most_frequent(keys: Ints, counts: Ints, most: int) -> Ints:
    return np.sort(keys[np.argsort(-counts, kind="stable")[:most]])


def _places(known: Ints, keys: Ints) -> tuple[Ints, Ints]:
    """Which of `keys` are among the sorted `known`, and where."""
    places = known.searchsorted(keys)
    found = (known.searchsorted(keys, "right") > places).nonzero()[0]
    return found, places[found]
