import pytest

from feint import conformance, explorers


@pytest.mark.parametrize("name", explorers.names())
def test_explorer_conforms(name):
    conformance.check(name)
