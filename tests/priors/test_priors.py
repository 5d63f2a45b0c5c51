import hashlib
import json
import pickle
import struct
import sys

import numpy as np
import pandas as pd
import pytest

import feint
from feint.cli.main import main

ACTIONS = ["cap", "coat", "boots"]
GUESSES = {"cap": 0.1, "coat": 0.5, "boots": 0.2}
PHONE = 6_421_555_019


def chance(context, action):
    """A cap suits warm days, and a coat cold ones. Boots pay only in the rain."""
    warmth = (context["degrees"] - 15) / 10
    odds = {"cap": warmth, "coat": -warmth, "boots": 2.5 if context["sky"] == "rain" else -1.5}
    return 1 / (1 + np.exp(2 - odds[action]))


def draw_context(random):
    return {"degrees": random.uniform(0, 30), "sky": ["sun", "fog", "rain"][random.integers(3)]}


def past_log(seed, rounds=1500):
    random = np.random.default_rng(seed)
    rows = []
    for _ in range(rounds):
        context, action = draw_context(random), ACTIONS[random.integers(3)]
        reward = float(random.random() < chance(context, action))
        rows.append(context | {"action": action, "reward": reward})
    return rows


def play(bandit, rounds, seed=0, truth=chance):
    random, decisions = np.random.default_rng(seed), []
    for _ in range(rounds):
        context = draw_context(random)
        decisions.append(decision := bandit.decide(context))
        bandit.learn(decision, float(random.random() < truth(context, decision.action)))
    return decisions


def assert_knows_the_weather(prior):
    bandit = feint.Bandit(ACTIONS, prior=prior)
    days = {(28, "sun"): "cap", (2, "fog"): "coat", (15, "rain"): "boots"}
    for (degrees, sky), best in days.items():
        context = {"sky": sky, "degrees": degrees}
        assert bandit.decide(context, explore=False).action == best
        assert bandit.probabilities(context)[best] > 0.6


@pytest.fixture(scope="module")
def prior():
    return feint.learn_prior([past_log(seed) for seed in range(4)])


def test_a_prior_acts_from_the_first_decision(prior):
    assert prior.tasks == 4
    assert_knows_the_weather(prior)


def test_its_scores_are_the_true_log_odds(prior):
    """Before a reward, probabilities are a softmax of the scores."""
    bandit, random = feint.Bandit(ACTIONS, prior=prior), np.random.default_rng(0)
    contexts = [draw_context(random) for _ in range(100)]
    found = np.log([list(bandit.probabilities(context).values()) for context in contexts])
    means = np.array([[chance(context, action) for action in ACTIONS] for context in contexts])
    true = np.log(means / (1 - means))
    found, true = (odds - odds.mean(axis=1, keepdims=True) for odds in (found, true))
    assert np.corrcoef(found.ravel(), true.ravel())[0, 1] > 0.97


def test_a_related_prior_lowers_regret(prior):
    def regret(prior):
        runs = (play(feint.Bandit(ACTIONS, prior=prior, seed=s), 300, s) for s in range(8))
        return sum(
            max(chance(one.context, action) for action in ACTIONS) - chance(one.context, one.action)
            for run in runs
            for one in run
        )

    assert regret(prior) < 0.5 * regret(None)


def test_bandits_and_their_files_are_sources_and_stay_as_they_were(tmp_path):
    bandits = [feint.Bandit(ACTIONS, explorer="uniform", seed=seed) for seed in range(3)]
    for seed, bandit in enumerate(bandits):
        play(bandit, 1500, seed)
    bandits[0].save(tmp_path / "first")
    before = bandits[1].to_bytes()
    assert_knows_the_weather(feint.learn_prior([tmp_path / "first", *bandits[1:]]))
    assert bandits[1].to_bytes() == before


def test_logs_past_the_budget_are_thinned(monkeypatch):
    monkeypatch.setattr("feint.priors.learning._MOST_ROUNDS", 2000)
    assert_knows_the_weather(feint.learn_prior([past_log(seed) for seed in range(4)]))


def test_one_log_is_enough():
    assert_knows_the_weather(feint.learn_prior(past_log(0, 3000)))


def test_new_actions_are_judged_by_their_features():
    def log(seed):
        random = np.random.default_rng(seed)
        items = {
            f"{seed}-{i}": {"topic": "abc"[i % 3], "words": int(random.integers(100, 900))}
            for i in range(9)
        }
        rows = []
        for _ in range(600):
            likes, name = "abc"[random.integers(3)], f"{seed}-{random.integers(9)}"
            mean = 2 * (items[name]["topic"] == likes) - items[name]["words"] / 400
            rows.append({"likes": likes, "action": name, "reward": seed + random.normal(mean)})
        return feint.read_log(rows, actions=items)

    offer = {
        "short": {"topic": "a", "words": 200},
        "long": {"topic": "a", "words": 800},
        "other": {"topic": "b", "words": 400},
    }
    bandit = feint.Bandit(offer, prior=feint.learn_prior(map(log, range(4))))
    for likes, order in (("a", ["short", "long", "other"]), ("b", ["other", "short", "long"])):
        chances = bandit.probabilities({"likes": likes})
        assert sorted(chances, key=chances.get, reverse=True) == order


def test_guesses_order_the_first_decisions_and_the_draws_match_their_probabilities():
    bandit = feint.Bandit(ACTIONS, prior=GUESSES, seed=0)
    chances = bandit.probabilities()
    assert chances["coat"] > chances["boots"] > chances["cap"] > 0
    drawn = [decision.action for decision in bandit.decide_many([{}] * 4000)]
    assert {a: drawn.count(a) / 4000 for a in ACTIONS} == pytest.approx(chances, abs=0.02)


def test_equal_guesses_and_unknown_actions_are_tied(prior):
    for bandit in (
        feint.Bandit(ACTIONS, prior=dict.fromkeys(ACTIONS, 0.1)),
        feint.Bandit(["x", "y", "z"], prior=prior),
    ):
        assert list(bandit.probabilities({"degrees": 3}).values()) == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e6])
def test_wrong_guesses_are_overruled(unit):
    means = {"cap": 0.3, "coat": 0.1, "boots": 0.15}
    bandit = feint.Bandit(ACTIONS, prior={a: unit * g for a, g in GUESSES.items()}, seed=0)
    decisions = play(bandit, 1200, truth=lambda _, action: means[action])
    assert np.mean([one.action == "cap" for one in decisions[600:]]) > 0.8


def test_a_wrong_prior_is_overruled(prior):
    def reversed_(context, action):
        return chance(context | {"degrees": 30 - context["degrees"]}, action)

    play(bandit := feint.Bandit(ACTIONS, prior=prior, seed=0), 1000, truth=reversed_)
    assert bandit.decide({"degrees": 28, "sky": "sun"}, explore=False).action == "coat"
    assert bandit.decide({"degrees": 2, "sky": "sun"}, explore=False).action == "cap"


@pytest.mark.parametrize("rounds", [0, 150])
def test_a_bandit_resumes_exactly_without_the_priors_file(prior, rounds, tmp_path):
    prior.save(tmp_path / "prior")
    bandit = feint.Bandit(ACTIONS, prior=tmp_path / "prior", seed=0)
    (tmp_path / "prior").unlink()
    play(bandit, rounds)
    copies = feint.Bandit.from_bytes(bandit.to_bytes()), pickle.loads(pickle.dumps(bandit))
    expected = [one.probabilities for one in play(bandit, 150, 1)]
    for copy in copies:
        assert [one.probabilities for one in play(copy, 150, 1)] == expected


def test_batch_calls_and_single_calls_agree(prior):
    random = np.random.default_rng(0)
    single, batched = (feint.Bandit(ACTIONS, prior=prior, seed=0) for _ in range(2))
    for _ in range(3):
        contexts, rewards = [draw_context(random) for _ in range(50)], random.integers(2, size=50)
        ones, many = list(map(single.decide, contexts)), batched.decide_many(contexts)
        assert [one.probabilities for one in ones] == [one.probabilities for one in many]
        for at in reversed(range(50)):
            single.learn(ones[at], float(rewards[at]))
        batched.learn_many(list(many)[::-1], rewards[::-1])


def test_a_priors_file_gives_nobody_away():
    logs = [past_log(seed, 300) for seed in range(2)]
    for log in logs:
        for at, row in enumerate(log):
            row |= {"account": PHONE, "phone": PHONE + at * 7919, "note": "call Ana Silva today"}
    data = feint.learn_prior(logs).to_bytes()
    assert not [word for word in (b"Ana", b"silva", b"phone", b"coat") if word in data]
    centres = json.loads(data)["contents"]["context"]["centres"]
    assert not {row["phone"] for row in logs[0]} & set(centres)
    assert str(PHONE).encode() not in data
    assert struct.pack("d", PHONE) not in data


def rewritten(prior, version=1, **changes):
    body = json.dumps(json.loads(prior.to_bytes())["contents"] | changes)
    header = f'"version": {version}, "sha256": "{hashlib.sha256(body.encode()).hexdigest()}"'
    return f'{{"format": "feint-prior", {header}, "contents": {body}}}'.encode()


def test_a_damaged_file_is_refused(prior):
    data = prior.to_bytes()
    assert feint.Prior.from_bytes(rewritten(prior)).to_bytes() == data
    for damaged in (
        b"",
        data[: len(data) // 2],
        data.replace(b'"tasks":4', b'"tasks":5'),
        feint.Bandit(ACTIONS).to_bytes(),
        rewritten(prior, action_keys=[1]),
        rewritten(prior, by_action=[[0.0] * 99] * 3),
        rewritten(prior, by_action=[[0.0], [0.0, 1.0], [0.0]]),
        rewritten(prior, context={"keys": [2], "centres": [], "gains": []}),
    ):
        with pytest.raises(ValueError, match="damaged, or is not a prior"):
            feint.Prior.from_bytes(damaged)
    with pytest.raises(ValueError, match="Upgrade feint"):
        feint.Prior.from_bytes(rewritten(prior, version=2))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"prior": {"hat": 0.1}}, ValueError, "'hat', which is not among"),
        ({"prior": {"cap": float("nan")}}, ValueError, "'cap' is nan"),
        ({"prior": {"cap": "high"}}, TypeError, "'cap' is 'high'"),
        ({"prior": {}}, ValueError, "prior is empty"),
        ({"prior": [0.1, 0.2]}, TypeError, "learn_prior"),
        ({"prior": "missing.prior"}, FileNotFoundError, "missing.prior"),
        ({"prior": GUESSES, "explorer": "linucb"}, ValueError, "LinUCB cannot use a prior"),
    ],
)
def test_a_bad_prior_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        feint.Bandit(ACTIONS, **options)


@pytest.mark.parametrize(
    ("sources", "error", "message"),
    [
        ([], ValueError, "0 past tasks"),
        (3, TypeError, "sources is 3"),
        ([[{"action": "cap", "reward": 0}] * 5], ValueError, "rewards that differ"),
        ([past_log(0, 50), [{"action": "cap"}]], ValueError, "Source 2"),
        ([feint.Bandit(ACTIONS)], ValueError, "no rounds"),
    ],
)
def test_bad_sources_are_refused(sources, error, message):
    with pytest.raises(error, match=message):
        feint.learn_prior(sources)


def test_the_command_learns_from_a_folder(tmp_path, monkeypatch, capsys):
    def run(options):
        monkeypatch.setattr(sys, "argv", ["feint", "meta-train", *options.split()])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "past").mkdir()
    for seed in range(3):
        table = pd.DataFrame(past_log(seed)).rename(columns={"reward": "sold"})
        table.to_csv(f"past/{seed}.csv", index=False)
    status, out, _ = run("--logs past --reward sold --json")
    assert (status, json.loads(out)) == (0, {"out": "learned.prior", "tasks": 3})
    assert_knows_the_weather("learned.prior")
    for options, message in {
        "--logs past --reward sold": "exists",
        "--logs past --iterations 3": "--iterations applies only without --logs",
        "--reward sold": "--reward applies only with --logs",
        "--logs past --out past/0.csv": "one of the logs",
        "--logs past --out other.prior": "0.csv",
    }.items():
        status, _, errors = run(options)
        assert status != 0
        assert message in " ".join(errors.split())


def test_a_prior_serves_a_grid_of_prices():
    def log(seed):
        random = np.random.default_rng(seed)
        bandit = feint.Bandit(feint.Range(1, 9, step=1), seed=seed, min_exploration=1.0)
        for _ in range(400):
            decision = bandit.decide()
            bandit.learn(decision, random.normal(-abs(decision.action - 7)))
        return bandit

    prior = feint.learn_prior([log(0), log(1)])
    assert feint.Bandit(feint.Range(1, 9, step=1), prior=prior).decide(explore=False).action == 7


def test_a_continuous_range_takes_guesses_at_numbers_and_logs():
    span, random = feint.Range(0, 10), np.random.default_rng(0)
    rows = [
        {"action": at, "reward": random.normal(-abs(at - 7.5)), "probability": 0.1}
        for at in random.uniform(0, 10, 1200).tolist()
    ]
    learned = feint.learn_prior([rows[:600], rows[600:]], actions=span)
    for prior in ({0: 1, 7.5: 3, 10: 2}, learned):
        best = feint.Bandit(span, prior=prior).decide(explore=False).action
        assert best == pytest.approx(7.5, abs=0.8)
    with pytest.raises(ValueError, match="not in Range"):
        feint.Bandit(span, prior={11: 1.0})
