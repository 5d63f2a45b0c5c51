import inspect
import math

import pytest

from feint import conformance, explorers


@pytest.mark.parametrize("name", explorers.names())
def test_explorer_conforms(name):
    conformance.check(name)


@pytest.mark.parametrize("name", explorers.names())
def test_a_parameter_is_taken_or_refused_by_name(name):
    member = type(explorers.make(name))
    for parameter in inspect.signature(member.__init__).parameters.values():
        if type(parameter.default) not in (bool, int, float):
            continue
        for value in (10**30, -1, math.nan, "false"):
            try:
                member(**{parameter.name: value})
            except (ValueError, TypeError) as refusal:
                assert parameter.name in str(refusal)
            else:
                assert value == 10**30 and type(parameter.default) is float
