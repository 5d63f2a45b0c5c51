"""The peers' algorithms, compiled. Each returns its action in every round.

`rewards` is rounds by actions, with NaN for an action that is not on offer.
"""

import numba
import numpy as np

_TIE_BREAK = 1e-9
_ITEM_VARIANCE = 0.03


@numba.njit(cache=True)
def _due(t, batch):
    """The rounds whose rewards arrive after round `t`."""
    return range(t + 1 - batch, t + 1) if (t + 1) % batch == 0 else range(0)


@numba.njit(cache=True)
def _deviations(sample):
    """How many of them to add: a normal draw for Thompson sampling, and 1 for an upper bound."""
    return np.random.normal() if sample else 1 + _TIE_BREAK * np.random.random()


@numba.njit(cache=True, fastmath=True)
def _update(covariance, weights, features, target):
    """One step of recursive least squares."""
    direction = covariance @ features
    gain = direction / (1 + direction @ features)
    weights += gain * (target - weights @ features)
    for row in range(len(gain)):
        for column in range(len(gain)):
            covariance[row, column] -= gain[row] * direction[column]


@numba.njit(cache=True)
def _variances(covariances, features):
    size = len(features)
    return (covariances.reshape(-1, size) @ features).reshape(-1, size) @ features


@numba.njit(cache=True)
def thompson(rewards, binary, batch, width, decay):
    """Blind to the context, with a Beta posterior for clicks and otherwise a normal one."""
    np.random.seed(0)
    chosen = np.zeros(len(rewards), np.int64)
    plays, sums = np.zeros((2, rewards.shape[1]))
    for t in range(len(rewards)):
        draws = np.full(len(plays), -np.inf)
        for action in np.flatnonzero(~np.isnan(rewards[t])):
            count, total = plays[action], sums[action]
            if binary:
                draws[action] = np.random.beta(
                    (1 + total) / width**2, (1 + count - total) / width**2
                )
            else:
                draws[action] = np.random.normal(total / (1 + count), width / np.sqrt(1 + count))
        chosen[t] = draws.argmax()
        if (t + 1) % batch == 0:
            plays *= decay**batch
            sums *= decay**batch
        for earlier in _due(t, batch):
            plays[chosen[earlier]] += 1
            sums[chosen[earlier]] += rewards[earlier, chosen[earlier]]
    return chosen


@numba.njit(cache=True)
def linucb(features, rewards, batch, alpha, penalty, restart):
    """Disjoint LinUCB (Li et al., 2010), which starts afresh every `restart` rounds."""
    np.random.seed(0)
    actions, size = rewards.shape[1], features.shape[1]
    chosen = np.zeros(len(rewards), np.int64)
    covariances, weights = np.zeros((actions, size, size)), np.zeros((actions, size))
    for t, context in enumerate(features):
        if t % restart == 0:
            covariances[:], weights[:] = np.eye(size) / penalty, 0.0
        bounds = weights @ context + alpha * np.sqrt(_variances(covariances, context))
        chosen[t] = (bounds + _TIE_BREAK * np.random.random(actions)).argmax()
        for earlier in _due(t, batch):
            action = chosen[earlier]
            _update(
                covariances[action], weights[action], features[earlier], rewards[earlier, action]
            )
    return chosen


@numba.njit(cache=True)
def hybrid(features, rewards, batch, sample, width, penalty):
    """A regression for each action, on what a shared one leaves over. Feature 0 is constant."""
    np.random.seed(0)
    actions, size = rewards.shape[1], features.shape[1]
    chosen, weights = np.zeros(len(rewards), np.int64), np.zeros((actions + 1, size))
    covariances = np.zeros((actions + 1, size, size))
    covariances[:actions] = np.eye(size) / penalty
    covariances[actions] = np.eye(size) / min(penalty, 1000.0)
    covariances[:, 0, 0] = 0.1
    shared = weights[actions]
    for t, context in enumerate(features):
        scores, spreads = weights[:actions] @ context, np.sqrt(_variances(covariances, context))
        for action in range(actions):
            scores[action] += width * _deviations(sample) * spreads[action]
        chosen[t] = scores.argmax()
        for earlier in _due(t, batch):
            action, seen = chosen[earlier], features[earlier]
            reward = rewards[earlier, action]
            _update(covariances[action], weights[action], seen, reward - shared[1:] @ seen[1:])
            _update(covariances[actions], shared, seen, reward)
    return chosen


@numba.njit(cache=True)
def crosses(features, users, traits, rewards, sample, width, penalty):
    """A regression with independent weights: the action's, and its traits' crosses with each
    feature and with the user. Feature 0 is constant."""
    np.random.seed(0)
    size, chosen = features.shape[1], np.zeros(len(rewards), np.int64)
    own, own_variances = np.zeros(len(traits)), np.full(len(traits), _ITEM_VARIANCE)
    weights = np.zeros((size + users.max() + 1, traits.shape[1]))  # The features', then the users'.
    variances = np.full(weights.shape, 1 / penalty)
    variances[0], variances[size:] = _ITEM_VARIANCE, _ITEM_VARIANCE * (users.max() > 0)
    for t in range(len(rewards)):
        rows, values = np.append(np.arange(size), size + users[t]), np.append(features[t], 1.0)
        means = own + traits @ (values @ weights[rows])
        spreads = own_variances + traits**2 @ (values**2 @ variances[rows])
        scores = np.full(len(traits), -np.inf)
        for action in np.flatnonzero(~np.isnan(rewards[t])):
            scores[action] = means[action] + width * np.sqrt(spreads[action]) * _deviations(sample)
        action = chosen[t] = scores.argmax()
        error, total = rewards[t, action] - means[action], 1 + spreads[action]
        own[action] += own_variances[action] / total * error
        own_variances[action] *= 1 - own_variances[action] / total
        for at, row in enumerate(rows):
            terms = values[at] * traits[action]
            gains = variances[row] * terms / total
            weights[row] += gains * error
            variances[row] *= 1 - gains * terms
    return chosen
