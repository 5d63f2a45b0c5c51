"""Saved files: damage is found, versions are checked, and a failed save loses nothing."""

import os

import numpy as np
import pytest
import safetensors.numpy

import feint
from feint.bandit import storage


@pytest.fixture
def saved(tmp_path):
    bandit = feint.Bandit({"a": {"price": 1}, "b": {"price": 2}}, explorer="linucb", seed=0)
    bandit.save(tmp_path / "model")
    return tmp_path / "model"


def test_any_damage_is_found(saved):
    data = saved.read_bytes()
    places = np.random.default_rng(0).integers(len(data), size=60).tolist()
    flipped = [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in [0, 12, 40, *places]]
    foreign = safetensors.numpy.save({"weights": np.ones(2)})
    for damaged in [b"", data[:-1], data[:100], data + b"x", b"a,b\n1,2\n", foreign, *flipped]:
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match="model is damaged, or was not saved by feint"):
            feint.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved, monkeypatch):
    bandit = feint.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        bandit.save(saved)
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        feint.load(saved)


def test_missing_places_are_named(saved):
    with pytest.raises(FileNotFoundError, match="no model file"):
        feint.load(saved.with_name("other"))
    with pytest.raises(FileNotFoundError, match=r"folder .* does not exist"):
        feint.load(saved).save(saved.with_name("other") / "model")


def test_a_failed_save_leaves_the_old_file_and_no_draft(saved, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        feint.Bandit(["z"], explorer="linucb").save(saved)
    assert (list(saved.parent.iterdir()), saved.read_bytes()) == ([saved], before)


def test_saving_keeps_the_permissions(saved):
    saved.chmod(0o600)
    feint.load(saved).save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_a_seed_at_load_starts_that_seeds_stream(saved):
    def draws(bandit):
        return [decision.action for decision in bandit.decide_many([{}] * 50)]

    fresh = feint.Bandit(["a", "b"], explorer="linucb", seed=7)
    assert draws(feint.load(saved, seed=7)) == draws(fresh) != draws(feint.load(saved))


def test_a_path_may_start_at_home_but_not_be_a_folder(saved, monkeypatch):
    monkeypatch.setenv("HOME", str(saved.parent))
    feint.load("~/model").save("~/copy")
    assert saved.with_name("copy").read_bytes() == saved.read_bytes()
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        feint.load(saved).save(saved.parent)
