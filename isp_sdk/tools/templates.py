"""Fills the tools' HTML templates. Every value is escaped, so users' text stays text."""

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("isp_sdk.tools", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def fill_template(path: str, **values: object) -> bytes:
    """The page in UTF-8. `path` starts from `isp_sdk/tools`."""
    page = _TEMPLATES.get_template(path).render(values)
    return page.encode(errors="backslashreplace")  # a file's name need not be valid Unicode
