"""Policy classes, one to a module, each behind an arg-max oracle. This is `feint.policies`."""

from feint.models._catalogue import Catalogue
from feint.models.policies._base import Policy, PolicyClass
from feint.models.policies._examples import Examples
from feint.models.policies.functions import Functions
from feint.models.policies.lookup import Lookup
from feint.models.policies.regressor import Regressor
from feint.models.policies.stumps import Stumps

__all__ = [
    "Examples",
    "Functions",
    "Lookup",
    "Policy",
    "PolicyClass",
    "Regressor",
    "Stumps",
    "make",
]


def make(recipe: PolicyClass | str) -> PolicyClass:
    """A new class from text such as `regressor:estimator=tree`, or a copy of a given one."""
    if isinstance(recipe, str) and recipe.strip().startswith(("lookup", "functions")):
        raise ValueError(
            f"policies is {recipe!r}, but text cannot list policies. In Python, pass a "
            "feint.policies.Lookup or feint.policies.Functions."
        )
    return Catalogue(__name__, PolicyClass, "policy class").make(recipe)
