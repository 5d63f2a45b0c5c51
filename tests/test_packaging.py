"""What `pyproject.toml` declares is what the source imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import feint

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCE = ROOT / "src" / "feint"


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_by(files):
    modules = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module.partition(".")[0])
    owners = packages_distributions()
    return {normal(owners[module][0]) for module in modules - sys.stdlib_module_names - {"feint"}}


def test_the_base_install_is_what_the_base_imports():
    service = set((SOURCE / "service").rglob("*.py"))
    base = set(map(normal, PROJECT["dependencies"]))
    assert imported_by(set(SOURCE.rglob("*.py")) - service) == base
    assert imported_by(service) - base == set(
        map(normal, PROJECT["optional-dependencies"]["serve"])
    )


def test_saving_a_regressor_without_its_extra_gives_the_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    bandit = feint.Bandit(["a", "b"], explorer="epoch-greedy:policies=regressor")
    with pytest.raises(ImportError, match=r'pip install "\.\[regressors\]"'):
        bandit.save(tmp_path / "model.feint")
