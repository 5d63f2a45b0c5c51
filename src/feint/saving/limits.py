"""How each part may differ from its fresh twin, and still be safe for its kernels. See `checks`.

A part's children are checked before it, so its rules may rely on theirs.
"""

from typing import Any

import numpy as np

from feint.compiled.simd import LANES
from feint.features import MAX_FEATURES
from feint.features.comparisons import PRODUCTS, TERMS
from feint.models import MAX_ACTIONS
from feint.models._history import (
    ACTION,
    COMPARISONS,
    CONTEXT,
    END,
    OFFER,
    OFFER_END,
    REAL_COLUMNS,
    UNSEEN,
    WHOLE_COLUMNS,
)
from feint.saving.checks import ANY, COUNT, Indices, Limits, is_partition, is_power_of_two, within

Rules = dict[str, Any]
_MOST_SLOTS, _MOST_ROWS = 1 << 18, 1 << 15  # What twice the widest round can make them grow to.


def each(rule: Any, names: str) -> Rules:
    return dict.fromkeys(names.split(), rule)


def _padded(size: int) -> int:
    return -(-size // LANES) * LANES


def _cells(size: int) -> int:
    """Of a packed triangular factor."""
    return _padded(size) * (_padded(size) + LANES) // 2


def _leading(part: Any, twin: Any, length: int, names: str) -> Rules:
    """Arrays that are as in the twin but for their length."""
    return {name: (length, *getattr(twin, name).shape[1:]) for name in names.split()}


def is_list(value: Any, length: int, *kinds: type) -> bool:
    fits = isinstance(value, list) and len(value) == length
    return fits and all(item is None or isinstance(item, kinds) for item in value)


def _vocabulary(part: Any, twin: Any) -> Rules:
    size, used = part.capacity, np.flatnonzero(part.last_used)
    return each(True, "table free room") | {  # These are made anew.
        "keys": is_power_of_two(size) and twin.capacity <= size <= _MOST_SLOTS,
        "last_used": part.last_used.shape == (size,) and within(used, range(1, size)),
        "end": range(used.max(initial=0) + 1, size + 1),
    }


def _encoder(part: Any, twin: Any) -> Rules:
    size, scaler = part.vocabulary.capacity, part.scaler
    return each((size,), "uses field_keys naming") | {
        "sighted": ANY,
        "rounds": part.rounds in COUNT and len(scaler.scales) == len(scaler.units.logs) == size,
        "_names": is_list(part._names, size, str),
    }


def _history(part: Any, twin: Any) -> Rules:
    size, room = part.size, len(part.rows)
    spans, offers = part.spans[:size, : END + 1], part.spans[:size, OFFER : OFFER_END + 1]
    weights = np.concatenate([part.counts[:size], part.weights[:size], part.inflations[:size]])
    return _leading(part, twin, room, " ".join(WHOLE_COLUMNS + REAL_COLUMNS)) | {
        "size": size in range(room + 1) and part.spans.shape == (room, 6),
        "entries": range(len(part.slots) + 1),
        "offered": range(len(part.offers) + 1),
        "budget": range(1024, 1 << 17),
        "stride": is_power_of_two(part.stride),
        "spans": is_partition(np.append(0, spans), part.entries, 0, MAX_FEATURES + 1)
        and (spans[:, CONTEXT] == np.append(0, spans[:, END])[:-1]).all()
        and within(spans[:, COMPARISONS] - spans[:, ACTION], range(MAX_FEATURES + 1))
        and within(offers, range(part.offered + 1))
        and within(np.diff(offers), range(MAX_ACTIONS + 1)),
        "states": Indices((room,), range(UNSEEN)),
        "rewards": part.rewards.shape == (room,) and np.isfinite(part.rewards).all(),
        "weights": part.weights.shape == (room,) and ((weights >= 0) & (weights < 1e30)).all(),
        "slots": part.slots.shape == part.values.shape,
        **each(True, "values offers"),
    }


def _turn(part: Any, twin: Any) -> Rules:
    history, known, size = part.history, part.known_actions, part.known_actions.capacity
    rows = np.append(history.rows[: history.size], history.offers[: history.offered])
    ends = {
        CONTEXT: part.features.vocabulary.capacity,
        ACTION: part.action_features.encoder.vocabulary.capacity,
        COMPARISONS: TERMS + 1,
    }
    lengths = np.diff(history.spans[: history.size, : END + 1])
    slots, bounds = history.slots[: lengths.sum()], ends[CONTEXT]
    if lengths[:, ACTION:].any():
        bounds = np.repeat(
            np.tile(np.array([*ends.values()], np.int32), history.size), lengths.ravel()
        )
    return each((size,), "plays reward_means reward_squares") | {
        "rounds": part.rounds in COUNT and size <= _MOST_ROWS,
        "low": -np.inf < part.low <= part.high < np.inf,
        "action_names": is_list(part.action_names, size, str, int),
        "raw": isinstance(part.raw.held, dict),
        "rows": within(rows, range(size))
        and known.last_used[rows[rows > 0]].all()
        and ((slots >= 0) & (slots < bounds)).all(),
    }


def _basis(part: Any, twin: Any) -> Rules:
    width, count = _padded(len(part.inputs)), _padded(len(part.landmarks))
    slots = len(twin.column_of) or len(part.column_of)  # The actions' is sized at each refit.
    return each((width,), "inputs centres scales") | {
        "column_of": Indices((slots,), range(-1, width)),
        "relevance": (slots,),
        "landmarks": (count, width),
        "landmark_norms": (count,),
        "joined": (width + count + LANES,),
        "projection": (_padded(part.size), width + count + LANES),
        "size": range(1, len(twin.features) + 1),
        "leading": range(1, part.size + 1),
        "groups": Indices((part.size,), range(3)),
    }


def _coefficients(part: Any, twin: Any) -> Rules:
    return each((len(twin.weights), _padded(part.size)), "weights diagonals") | {
        "size": range(1, len(twin.gain) + 1),
        "factors": (len(twin.weights), _cells(part.size)),
        "common": (_padded(part.size),),
    }


def _predictor(part: Any, twin: Any) -> Rules:
    context, size, live = part.context, part.coefficients.size, twin.inputs.shape[1]
    beside = part.featured * (part.action.leading - 1 + PRODUCTS)  # The most that a refit adds.
    crossed = min(len(part.crosses), len(context.features) - 1), twin.crosses.shape[1]
    columns = _padded(size) if part.sized else part.size_weights.shape[1]
    return each(crossed, "crosses cross_variances") | {
        "context_size": range(1, context.size + 1),
        "featured": size <= live and context.leading + beside <= live,
        "live_context": range(context.leading + 1) if part.featured else COUNT,
        "live_terms": Indices((min(len(part.live_terms), PRODUCTS),), range(TERMS)),
        "context_weights": (min(_padded(len(part.context_weights)), len(context.features)),),
        "size_weights": (len(twin.size_weights), columns),
    }


def _classifier(part: Any, twin: Any) -> Rules:
    width, columns = _padded(len(part.known)), part.weights.shape[1]
    return each((width,), "known scores shares labels") | {
        "size": range(len(twin.gain) + 1),
        "priors": len(part.priors) in (0, 3),
        "weights": (width, columns if part.folded or not part.size else _padded(part.size)),
        "factor": not part.size or part.factor.shape == (_cells(part.size),),
        "likelihoods": True,
    }


def _forest(part: Any, twin: Any) -> Rules:
    links, leaves = part.links, part.sums.shape[1]
    children, nodes = links >> 16, np.arange(links.shape[1])
    used = 1 + 2 * (links > 0).sum(axis=1, keepdims=True)
    sound = np.where(links < 0, ~children < leaves, (nodes < children) & (children + 1 < used))
    return each((len(links), leaves, part.width), "sums weights") | {
        "trees": part.trees in (0, len(links)) and part.trees <= len(twin.leaves),
        "width": part.width == _padded(part.width),
        "links": (used <= len(nodes)).all() and (sound | (nodes >= used)).all(),
        "cuts": links.shape,
        **each((part.width,), "means support"),
    }


def _ensemble(part: Any, twin: Any) -> Rules:
    basis, classifier, forest = part.base.predictor.context, part.classifier, part.forest
    folded, labelled = classifier.size and classifier.folded, classifier.size and part.on_labels
    return {
        "refuted": range(len(part.test.odds)),
        "lead": not folded or classifier.weights.shape[1] == len(basis.joined),
        "on_labels": not forest.trees
        or (
            within(forest.links & 0xFFFF, range(len(basis.inputs)))
            and not (labelled and len(classifier.labels) < forest.width)
        ),
    }


def _regimes(part: Any, twin: Any) -> Rules:
    discounts = part.discounts
    return {
        "changes": (len(discounts), 3),
        "discounts": ((discounts >= 0) & (discounts <= 1)).all(),
    }


def _hierarchical(part: Any, twin: Any) -> Rules:
    return each(ANY, "soonest next_refit latest") | {
        "onset": within(part.regimes.changes[:, 2], range(len(part.predictor.size_variances))),
        "case": part.case in twin.settings.hyperpriors,
        "variances": isinstance(part.variances, dict),
        "likelihoods": isinstance(part.likelihoods, dict),
        "earlier": isinstance(part.earlier, dict),
    }


def _policy_history(part: Any, twin: Any) -> Rules:
    room, used = len(part.counts), slice(part.size + 1)
    return each(True, "counts keys actions") | {
        "size": range(room + 1),
        "marks": (room,),
        "index": is_power_of_two(len(part.index)) and within(part.index, COUNT),
        "entry_starts": len(part.entry_starts) == room + 1
        and is_partition(part.entry_starts[used], len(part.keys), 0, len(part.keys)),
        "pair_starts": len(part.pair_starts) == room + 1
        and is_partition(part.pair_starts[used], len(part.actions), 1, MAX_ACTIONS),
        "values": part.keys.shape,
        **each(part.actions.shape, "gains weights"),
    }


def _by_policy(part: Any, names: str) -> Rules:
    return each((len(getattr(part, "policies", part).held),), names)


LIMITS: Limits = {
    "RandomStream": lambda part, twin: each(ANY, "key draws"),
    "Vocabulary": _vocabulary,
    "UnitConverter": lambda part, twin: _leading(part, twin, len(part.logs), "factors logs"),
    "Scaler": lambda part, twin: _leading(
        part, twin, len(part.scales), "scales windows trends counters"
    ),
    "Encoder": _encoder,
    "Comparisons": lambda part, twin: each(ANY, "vector_pairs category_pairs"),
    "ActionFeatures": lambda part, twin: {"rounds": COUNT},
    "History": _history,
    "Turn": _turn,
    "Explorer": lambda part, twin: {"has_learned": True},
    "Ridge": lambda part, twin: {"reach": COUNT},
    "KernelBasis": _basis,
    "Coefficients": _coefficients,
    "RandomEffects": lambda part, twin: {
        **each(ANY, "actions field_keys keys"),
        "field_of": range(-1, len(twin.priors)),
        "by_features": part.by_features == twin.by_features,
    },
    "Predictor": _predictor,
    "CusumDetector": lambda part, twin: each(ANY, "onsets onset") | {"rounds": COUNT},
    "Regimes": _regimes,
    "Hierarchical": _hierarchical,
    "SoftmaxClassifier": _classifier,
    "Forest": _forest,
    "Ensemble": _ensemble,
    "TauFirst": lambda part, twin: {"tau": COUNT},
    "Platt": lambda part, twin: {"seen": COUNT},
    "LabelledExamples": lambda part, twin: {"warned": True},
    "Melee": lambda part, twin: {"next_calibration": ANY},
    "Sight": lambda part, twin: {
        "keys": len(part.keys) >= len(twin.keys),
        "values": part.keys.shape,
    },
    "SavedRegressor": lambda part, twin: {"regressor": True},
    "PolicyHistory": _policy_history,
    "PolicyClass": lambda part, twin: {"oracle_calls": ANY, "held": isinstance(part.held, list)},
    "Picker": lambda part, twin: _by_policy(part, "picks"),
    "Stumps": lambda part, twin: _by_policy(part, "thresholds") | {"rules": (len(part.held), 3)},
    "Lookup": lambda part, twin: {
        "members": part.members.tolist() == part.held and within(part.members, range(twin.listed))
    },
    "PolicyMixture": lambda part, twin: _by_policy(part, "weights") | {"due": ANY},
    "PolicyLedger": lambda part, twin: (
        _by_policy(part, "gains reach earned")
        | {"relisted": part.relisted >= 0 and len(part.weights) > 0}
    ),
    "Exp4P": lambda part, twin: _by_policy(part, "variances"),
    "PolicyElimination": lambda part, twin: _by_policy(part, "alive"),
    "EpochGreedy": lambda part, twin: {"epoch": COUNT},
    "RandomizedUCB": lambda part, twin: each(True, "gap active"),
}
