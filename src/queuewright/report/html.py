"""Filling a template, as one file that needs no network."""

from importlib.metadata import version
from importlib.resources import files

import jinja2
from markupsafe import Markup

from queuewright.report import words

_FILTERS = (words.duration, words.percent, words.signed_percent, words.interval, words.who_loses)


def filled(template: str, /, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("queuewright.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {say.__name__: say for say in _FILTERS} | {"thousands": "{:,}".format}
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")
    page = templates.get_template(template)
    return page.render(values, version=version("queuewright"), plotly=Markup(plotly))
