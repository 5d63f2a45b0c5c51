"""Cached code runs only if it is whole, and was made from this source for this processor."""

import shutil

import pytest
from numba.core.registry import cpu_target

from feint.compiled import cache, linking
from feint.compiled.kernels import _type_of
from feint.features.keys import vector_key

pytestmark = pytest.mark.skipif(not linking.JIT, reason="Nothing is compiled.")


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Whether a kernel has to be compiled, as it would in a new process."""
    announced = []
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(cache, "announce", lambda: announced.append(True))

    def run(release_gil=False):
        announced.clear()
        function = vector_key.__wrapped__
        kernel = linking.entry_point.__wrapped__(function, (_type_of(1),), release_gil=release_gil)
        assert kernel(5) == function(5)
        return bool(announced)

    return run


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"\x7fELF", b"\x7fELG", 1) + b"\0" * (b"\x7fELF" not in data),
        lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:],
    ],
    ids=["empty", "cut short", "header", "one bit"],
)
def test_a_damaged_file_is_compiled_again(compiles, tmp_path, damage):
    assert [compiles(), compiles()] == [True, False]
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_another_kernels_file_is_not_run(compiles, tmp_path):
    assert [compiles(), compiles(release_gil=True)] == [True, True]
    one, other = (tmp_path / "cache").iterdir()
    shutil.copy(one, other)
    assert compiles() != compiles(release_gil=True)


def test_each_processor_has_its_own_code(compiles, monkeypatch):
    codegen = type(cpu_target.target_context.codegen())
    assert compiles()
    with monkeypatch.context() as elsewhere:
        triple, name, features = cpu_target.target_context.codegen().magic_tuple()
        elsewhere.setattr(codegen, "magic_tuple", lambda self: (triple, name, features + ",+new"))
        assert [compiles(), compiles()] == [True, False]
    assert not compiles()


def test_with_nowhere_to_write_it_compiles_each_time(compiles, tmp_path):
    (tmp_path / "cache").touch()
    assert [compiles(), compiles()] == [True, True]


def test_any_source_file_changes_the_folder_and_its_place_does_not(tmp_path, monkeypatch):
    def folder(place, constant):
        (tmp_path / place / "compiled").mkdir(parents=True)
        (tmp_path / place / "settings.py").write_text(f"RATE = {constant}")
        monkeypatch.setattr(cache, "__file__", tmp_path / place / "compiled" / "cache.py")
        return cache.folder.__wrapped__()

    assert folder("one", 1) == folder("copy", 1) != folder("edited", 2)
