from xml.etree import ElementTree

from feint.reports.figures import inline_svg
from feint.reports.pages import render

LABELS = ["<script>alert(1)</script>", "$5 or $10", r"$\broken{$", "--> a & b", "日本語"]


def test_labels_in_a_figure_stay_text():
    svg = ElementTree.fromstring(inline_svg(lambda axes: axes.barh(LABELS, range(5))))
    texts = [element.text for element in svg.iterfind(".//{*}text")]
    assert set(LABELS) <= set(texts)
    assert svg.find(".//{*}script") is None


def test_a_page_escapes_values_and_keeps_figures(tmp_path, monkeypatch):
    templates = tmp_path / "sample_pages" / "templates"
    templates.mkdir(parents=True)
    (templates.parent / "__init__.py").touch()
    (templates / "page.html").write_text(
        '{% extends "base.html" %}{% block title %}{{ name }}{% endblock %}'
        "{% block content %}{{ figure }}{% endblock %}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    figure = inline_svg(lambda axes: axes.plot([1, 2]))
    page = render("page.html", "sample_pages", name="<b>", figure=figure)
    assert "<h1>&lt;b&gt;</h1>" in page
    assert str(figure) in page
