"""Filling an HTML template. Everything that goes in is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> bytes:
    pages = Environment(loader=PackageLoader("sc_ray.reports"), autoescape=True, undefined=StrictUndefined)
    pages.globals.update(values)  # Imported macros see only the globals.
    return pages.get_template(template).render().encode()
