"""Models saved in each released format open, answer as they did, and go on learning."""

import json
import lzma
from pathlib import Path

import pytest

import feint

FOLDER = Path(__file__).parent / "stored"


# Both hold a model that has been replaced, whose estimates are refitted from the file's 40 rounds.
@pytest.mark.parametrize(("name", "slack"), [("learned-1", 0.05), ("linucb-1", 1.0)])
def test_a_stored_model_opens(name, slack, tmp_path):
    (tmp_path / "model").write_bytes(lzma.decompress((FOLDER / f"{name}.feint.xz").read_bytes()))
    bandit = feint.load(tmp_path / "model")
    answers = json.loads((FOLDER / f"{name}.feint.json").read_text())
    context = answers["context"]
    assert (bandit.rounds, bandit.actions, bandit.min_exploration) == (40, ["coat", "cap"], 0.1)
    assert bandit.probabilities(context) == pytest.approx(answers["probabilities"], abs=1e-4)
    expected = pytest.approx(answers["expected_rewards"], abs=slack)
    assert bandit.expected_rewards(context) == expected

    bandit.learn(feint.Decision.from_json(answers["decision"]), 5.0)
    for _ in range(100):
        decision = bandit.decide(context | {"sky": "rain"})
        bandit.learn(decision, 5.0 * (decision.action == "cap"))
    assert bandit.probabilities(context | {"sky": "rain"})["cap"] > 0.8
