"""A saved file is settings, observations and fitted state, and none of them is trusted."""

import json
import os
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from bandit import stored_cases as cases

import feint
from feint import explorers
from feint.bandit import storage
from feint.compiled import Part
from feint.models.bayes.settings import SHIPPED
from feint.policies import Lookup
from feint.saving import file, fitted

RULES = Lookup("sky", [{"sun": "cap", "snow": "cap"}, {"sun": "cap", "snow": "coat"}])


class Wary(explorers.LinUCB):
    def __init__(self, note):
        super().__init__(alpha=0.25)
        self.note = note


def trained(explorer, rounds=300, **settings):
    bandit = feint.Bandit(cases.GARMENTS, explorer=explorer, seed=0, **settings)
    cases.play(bandit, cases.weather, 0, rounds)
    return bandit


def fitted_state(data):
    def to_dict(node, arrays):
        return node | file.decode_each(node.pop("state"), arrays, to_dict)

    tree, arrays = file.unpack(data, "The model")
    return to_dict(tree["fitted"], arrays)


def altered(data, change):
    tree, arrays = file.unpack(data, "The model")
    change(tree, arrays)
    return file.pack(tree, arrays)


def from_another_release(bandit):
    """Nothing of its fitted state can be read."""
    change = lambda tree, arrays: tree.update(revision="other", fitted={"part": "Gone"})  # noqa: E731
    return feint.Bandit.from_bytes(altered(bandit.to_bytes(), change))


def test_the_schema_has_all_the_state_outside_the_explorer():
    engine = feint.Bandit(["a"], explorer="uniform")._driver.engine
    saved = {
        (id(owner(engine)), name) for owner, to in storage._by_owner(True) for name in to.values()
    }
    settings, derived = (
        {"min_exploration", "budget", "has_prior"},
        {"pauses", "unnamed", "upkeep_due"},
    )
    missing = [
        f"{part.class_name}.{name}"
        for part in fitted.parts_of(engine)
        for name, value in part.__getstate__().items()
        if part is not engine.explorer
        and (id(part), name) not in saved
        and not (isinstance(value, Part) or (name in part.fields and part.fields[name].scratch))
        and name not in {*settings, *derived, "table", "free", "room"}
    ]
    assert not missing


def test_settings_are_a_recipe_in_public_names():
    explorer = explorers.LinUCB(0.5, "ridge:penalty=3")
    tree, _ = file.unpack(feint.Bandit(["a"], explorer=explorer).to_bytes(), "The model")
    model = {"model": "ridge", "parameters": {"penalty": 3.0}}
    recipe = {"explorer": "linucb", "parameters": {"alpha": 0.5, "model": model}}
    assert tree["settings"]["explorer"] == recipe
    assert not re.search("[A-Z][a-z]", json.dumps([tree["settings"], tree["observations"]]))


@pytest.mark.parametrize(
    "explorer",
    [
        *explorers.names(),
        "bagging:models=3,rate=0.2,greedy=true",
        "banditron:gamma=0.2",
        "cover-nu:policies=2,psi=0.3,rate=0.2,model=sgd,model.target=dr",
        "exp4p:horizon=9,delta=0.25",
        "learned:without=forest",
        "greedy:model=hierarchical",
        "squarecb:model=ensemble,model.without=classifier",
        explorers.Exp4(RULES),
        explorers.Exp4(cases.Forecasters()),
        explorers.Melee(0.1, labelled=[({"sky": "snow"}, "coat"), ({"wind": 3}, {"cap": 2.0})]),
        cases.Softmax(3.0),
        cases.StayIfPaid(),
        explorers.SquareCB(model=cases.RecentMean(0.3)),
        Wary("mine"),
    ],
    ids=lambda one: one if isinstance(one, str) else type(one).__name__,
)
def test_a_recipe_gives_the_same_untrained_explorer(explorer, caplog):
    bandit = feint.Bandit(cases.GARMENTS, explorer=explorer, seed=0)
    data = bandit.to_bytes()
    origin = feint.Bandit.from_bytes(data).explorer.origin[0]
    twin = feint.Bandit(cases.GARMENTS, explorer=origin, seed=0)
    np.testing.assert_equal(fitted_state(twin.to_bytes()), fitted_state(data))
    assert "cannot resume" not in caplog.text


@pytest.mark.parametrize("explorer", ["learned", "linucb", cases.Softmax()])
def test_another_revision_is_rebuilt_from_the_observations(explorer):
    bandit = trained(explorer, min_exploration=0.1)
    rebuilt = from_another_release(bandit)
    assert (rebuilt.rounds, rebuilt.min_exploration) == (300, 0.1)
    tallies = attrgetter("action", "rounds", "mean_reward")
    old, new = (sorted(map(tallies, one.summary().actions)) for one in (bandit, rebuilt))
    assert old == new
    assert cases.play(rebuilt, cases.weather, 300, 200, learn=False) == pytest.approx(4.5)


def test_functions_of_raw_contexts_are_not_replayed_without_them():
    rebuilt = from_another_release(trained(explorers.Exp4(cases.Forecasters())))
    assert cases.play(rebuilt, cases.weather, 300, 50, learn=False) == pytest.approx(4.5)


def test_the_revision_follows_the_fields(monkeypatch):
    ours, theirs = explorers.make("linucb"), cases.StayIfPaid()
    before = fitted.revision(ours), fitted.revision(theirs)
    fields = type(ours.model).fields
    monkeypatch.setattr(type(ours.model), "fields", {f"{name}2": fields[name] for name in fields})
    fitted._layout.cache_clear()
    assert fitted.revision(ours) != before[0]
    monkeypatch.undo()
    fitted._layout.cache_clear()
    assert fitted.revision(ours) == before[0]
    monkeypatch.setattr(fitted, "REVISION", -1)
    assert fitted.revision(ours) != before[0]
    assert fitted.revision(theirs) == before[1]


def test_weights_outlive_their_file(tmp_path):
    contents = json.loads(SHIPPED.read_text())
    contents["settings"]["pull"] = 12.25
    (path := tmp_path / "weights.json").write_text(json.dumps(contents))
    bandit = trained(f"learned:weights={path}", 30)
    path.unlink()
    assert from_another_release(bandit).explorer.model.base.settings.values["pull"] == 12.25


def test_fitted_state_that_does_not_fit_is_rebuilt_with_a_warning(caplog):
    def shorten(tree, arrays):
        arrays["fitted.model.weights"] = arrays["fitted.model.weights"][:2]

    bandit = feint.Bandit.from_bytes(altered(trained("epsilon-greedy").to_bytes(), shorten))
    assert "explorer.model.weights does not fit" in caplog.text
    assert cases.play(bandit, cases.weather, 300, 50, learn=False) == pytest.approx(4.5)


def test_observations_that_do_not_fit_are_refused():
    def shift(tree, arrays):
        arrays["observations.history.slots"] = arrays["observations.history.slots"] + 99

    with pytest.raises(ValueError, match="The model is not a bandit as feint saves one"):
        feint.Bandit.from_bytes(altered(trained("epsilon-greedy").to_bytes(), shift))


def test_a_prior_is_a_setting():
    bandit = feint.Bandit(cases.GARMENTS, prior={"coat": 1.0, "cap": 3.0, "umbrella": 2.0})
    for loaded in (feint.Bandit.from_bytes(bandit.to_bytes()), from_another_release(bandit)):
        assert (
            loaded.probabilities() == bandit.probabilities() != dict.fromkeys(cases.GARMENTS, 1 / 3)
        )


def test_a_missing_class_is_named(monkeypatch):
    data = feint.Bandit(["a"], explorer=Wary("mine")).to_bytes()
    monkeypatch.delitem(Part.classes, Wary.class_name)
    with pytest.raises(ValueError, match=r"needs the class .*Wary. Import its module"):
        feint.Bandit.from_bytes(data)


@pytest.mark.parametrize("task", [cases.labels, cases.vectors, cases.churn, cases.stories])
def test_sound_state_always_resumes(task, caplog):
    """The checks must refuse nothing that learning can lead to."""
    actions = {cases.labels: range(4), cases.vectors: range(2)}.get(task)
    bandit = feint.Bandit(actions, seed=0)
    for rounds in (1, 2, 5, 20, 100, 400, 700 if actions is None else 3500):
        cases.play(bandit, task, bandit.rounds, rounds)
        data = bandit.to_bytes()
        assert feint.Bandit.from_bytes(data).to_bytes() == data
    assert "cannot resume" not in caplog.text


def test_no_forged_file_takes_a_kernel_out_of_bounds():
    folder = Path(__file__).parent
    path = os.pathsep.join([str(folder.parent), *sys.path])
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": path}
    command = [sys.executable, folder / "forgery.py", "15"]
    report = json.loads(subprocess.check_output(command, env=environment))
    assert report["faults"] == []
    assert 0 < report["loaded"] < report["tried"]


def test_functions_see_the_contexts_of_decisions_that_were_open():
    bandit = feint.Bandit(
        cases.GARMENTS, explorer=explorers.Exp4(cases.Forecasters()), wait=5, seed=0
    )
    for time, sky in enumerate(["snow", "sun"] * 2):
        bandit.reward(bandit.decide({"sky": sky, "email": "ann@example.org"}, time=time).id, time)
    data = bandit.to_bytes()
    assert b"ann@" not in data
    loaded = feint.Bandit.from_bytes(data)
    first, second = (one.decide({"sky": "sun"}, time=60) for one in (bandit, loaded))
    assert (loaded.rounds, first.probabilities) == (4, second.probabilities)
