"""The templates. They escape every value, so users' text stays text."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cocluster_spark.report import words


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=words.count, percent=words.percent, ratio=words.ratio, clipped=words.clipped, page=page_name
    )
    return environment


def render(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(template).render(**values))


def asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def for_notebook(html: Markup) -> str:
    """A part of the page with the styles, which reach nothing outside it."""
    return str(Markup('<style>{}</style><div class="cc cell">{}</div>').format(asset("report.css"), html))


def sentence(text: str, **values: Any) -> Markup:
    """Our own `text`, with the values escaped."""
    return Markup(text).format(**values)


def page_name(name: str) -> Markup:
    """It may wrap before a slash."""
    return Markup("<code>{}</code>").format(
        Markup("<wbr>").join(re.split(r"(?<=.)(?=/)", words.clipped(name)))
    )


def cocluster_link(cocluster: int, label: str) -> Markup:
    link = Markup('<a href="#cocluster-{0}"><b class="id">#{0}</b> <bdi>{1}</bdi></a>')
    return link.format(cocluster, words.clipped(label))
