"""The bank's priors and other constants. Meta-training starts from these values and tunes them."""

STARTING_VALUES = {
    # Prior variances in the regression: of the contrasts between actions, and of their average.
    "contrast_intercept": 0.1,
    "contrast_linear": 0.4,
    "contrast_curved": 1.2,
    "average_intercept": 0.1,
    "average_linear": 0.01,
    "average_curved": 0.03,
    "latitude": 2.0,  # How far, in logs, the evidence may move those.
    "latitude_rounds": 80.0,  # The rounds an action that it takes to earn half of that.
    "plain_contrast": 0.4,  # Factors on those, where there is no one right action,
    "plain_average": 1.5,
    "matched_contrast": 0.03,  # and where actions have features.
    "matched_average": 1.0,
    "noise_rounds": 4.0,  # The weight of the noise's prior.
    # The same for the contest.
    "contest_intercept": 0.2,
    "contest_linear": 0.5,
    "contest_curved": 1.5,
    "contest_latitude": 1.0,
    "contest_step": 0.6,
    "failure_discount": 0.8,  # A failure counts as the number of rivals to minus this power.
    "contest_allowance": 0.02,  # The squared error a round that does not count against it.
    "contest_patience": 10.0,  # How many nats it may trail before it sleeps,
    "label_patience": 3.0,  # and before the forest stops using its labels.
    # The kernel.
    "sharpness": 0.27,
    "softness": 0.1,
    "overlap": 2.0,  # How much of the linear features the curved ones may repeat.
    "least_relevance": 0.18,
    # The forest.
    "label_tries": 2.5,  # Cuts tried at a node, over the root of the number of columns.
    "label_leaf": 0.4,  # The fewest rounds in a node that is split, over the root of the failures.
    "label_prior": 0.5,
    "label_relevance": 20.0,  # The good rewards that earn half its say in the columns' weights.
    "reward_tries": 6.0,
    "reward_leaf": 2.5,  # Over the root of the number of rounds.
    "reward_prior": 8.0,
    "reward_relevance": 200.0,
    # The stack.
    "regression_weight": 1.0,  # Usual weights, with the forest's as 1.
    "contest_weight": 1.0,
    "sgd_weight": 0.05,
    "match_weight": 5.0,
    "pull": 8.0,  # Toward them.
    "pull_growth": 0.6,  # With more rivals the played action's error says less about the ranking.
    "fade": 2.0,  # An error from the fraction f of the way through counts f to this power.
}
Settings = dict[str, float]
