"""Files that the first release wrote still open, and decide as well as they did."""

import hashlib
import json
import lzma
from pathlib import Path

import pytest
from bandit import stored_cases as cases

import feint
from feint.bandit import maintenance

FOLDER = Path(__file__).parent / "stored" / "format-1"
NAMES = sorted(path.name.removesuffix(".feint.xz") for path in FOLDER.glob("*.feint.xz"))
PINNED = "8c7db633d6c29d834724b2bcbacca90a539ec21ae12f27fcc251b7eb1d468229"
SLACK = 0.05 * cases.PRIZE  # For the noise of a test run, and for a model that was refitted.


def stored(name):
    data = lzma.decompress((FOLDER / f"{name}.xz").read_bytes())
    return data, json.loads((FOLDER / f"{name}.json").read_text())


def test_the_files_are_those_that_were_released():
    listing = (FOLDER / "SHA256SUMS").read_bytes()
    assert hashlib.sha256(listing).hexdigest() == PINNED
    sums = {name: digest for digest, name in map(str.split, listing.decode().splitlines())}
    files = [path for path in FOLDER.iterdir() if path.suffix]
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files} == sums


@pytest.mark.parametrize("name", NAMES)
def test_a_bandit_keeps_its_settings_tallies_and_random_stream(name):
    data, said = stored(f"{name}.feint")
    bandit = feint.Bandit.from_bytes(data)
    for setting in ("actions", "rounds", "min_exploration"):
        assert getattr(bandit, setting) == said[setting]
    summary = bandit.summary()
    assert summary.explorer == said["explorer"]
    assert [summary.lowest_reward, summary.highest_reward] == said["reward_range"]
    tallies = {one.action: [one.rounds, one.mean_reward] for one in summary.actions}
    assert tallies == {action: pytest.approx(tally) for action, *tally in said["tallies"]}

    context, unknown = json.loads(said["decision"])["context"], [f"new{n}" for n in range(64)]
    drawn = said["next_of_64_new_actions"]
    assert [bandit.decide(context, unknown, explore=False).action for _ in drawn] == drawn


@pytest.mark.parametrize("name", [name for name in NAMES if "untrained" not in name])
def test_a_bandit_decides_as_well_as_it_did_and_learns_on(name):
    data, said = stored(f"{name}.feint")
    bandit = feint.Bandit.from_bytes(data, seed=None if said["seed"] else 0)
    run = getattr(cases, said["task"]), said["rounds"], said["test_rounds"]
    assert cases.play(bandit, *run, learn=False) >= said["mean_reward_of_best"] - SLACK
    bandit.learn(feint.Decision.from_json(said["decision"]), cases.PRIZE)
    assert cases.play(bandit, *run) >= said["mean_reward_learning_on"] - 2 * SLACK


def test_the_default_knows_what_it_learned_before_its_history_began():
    bandit = feint.Bandit.from_bytes(stored("learned-wrapped.feint")[0])
    context = {"sky": "hail", "wind": 20.0, "user": {"tags": ["app", "new"]}}
    assert bandit.decide(context, explore=False).action == "umbrella"


@pytest.mark.parametrize("name", ["learned", "melee"])
def test_weights_play_as_well_as_they_did(name, tmp_path):
    data, said = stored(f"{name}.weights")
    (path := tmp_path / "weights.json").write_bytes(data)
    bandit = feint.Bandit(cases.GARMENTS, explorer=f"{name}:weights={path}", seed=said["seed"])
    assert cases.play(bandit, cases.weather, 0, said["rounds"]) >= said["mean_reward"] - SLACK


@pytest.mark.parametrize("name", ["epsilon-greedy", "linucb-settings", "bagging", "own-model"])
def test_a_model_that_still_exists_answers_exactly_as_it_did(name):
    data, said = stored(f"{name}.feint")
    bandit = feint.Bandit.from_bytes(feint.Bandit.from_bytes(data).to_bytes())
    for probe in said["probes"]:
        for answer in ("probabilities", "expected_rewards"):
            expected = pytest.approx(dict(probe[answer]), abs=1e-6)
            assert getattr(bandit, answer)(probe["context"]) == expected


@pytest.mark.parametrize("name", ["epsilon-greedy", "epsilon-greedy-fitted", "linucb-evictions"])
def test_a_file_without_a_history_gets_one_that_a_rebuild_can_use(name):
    data, said = stored(f"{name}.feint")
    bandit = feint.Bandit.from_bytes(data)
    maintenance.rebuild(bandit._driver.engine)
    run = getattr(cases, said["task"]), said["rounds"], said["test_rounds"]
    assert cases.play(bandit, *run, learn=False) >= said["mean_reward_of_best"] - SLACK
