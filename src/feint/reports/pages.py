"""Self-contained HTML pages. Every value written into one is escaped."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


@cache
def _environment(package: str) -> Environment:
    return Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("feint.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, package: str = "feint.reports", /, **values: object) -> str:
    """Fill in a template from the `templates` folder of `package`.

    A template extends `base.html` and gives the blocks `title` and `content`.
    """
    return _environment(package).get_template(template).render(values)
