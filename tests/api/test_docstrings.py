"""The public names' docstrings, read from the source, so that generated or inherited text fails.

Pytest runs their examples as doctests.
"""

import ast
import dataclasses
import doctest
import inspect
import textwrap

import pytest

import isp_sdk
from isp_sdk import stages


def written_docstring(thing):
    return ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]) or ""


def has_an_example_that_runs(text):
    examples = doctest.DocTestParser().get_examples(text)
    return any(not example.options.get(doctest.SKIP) for example in examples)


def public(package):
    things = {name: getattr(package, name) for name in package.__all__}
    return {name: thing for name, thing in things.items() if not inspect.ismodule(thing)}


def methods(owner):
    """Those that the class itself defines, and its properties."""
    for name, member in vars(owner).items():
        for wrapped in ("fget", "func", "__func__"):
            member = getattr(member, wrapped, member)
        own = inspect.isfunction(member) and member.__module__.startswith("isp_sdk")
        if own and not name.startswith("_"):
            yield f"{owner.__name__}.{name}", member


NAMES = public(isp_sdk)
METHODS = {n: m for owner in NAMES.values() if inspect.isclass(owner) for n, m in methods(owner)}
ERRORS = {
    n for n, thing in NAMES.items() if inspect.isclass(thing) and issubclass(thing, Exception)
}


def test_public_names_have_docstrings_of_their_own():
    things = NAMES | METHODS | public(stages)
    lacking = {name for name, thing in things.items() if not written_docstring(thing)}
    assert sorted(lacking) == []


def test_public_functions_and_classes_have_examples():
    texts = {name: written_docstring(thing) for name, thing in NAMES.items()}
    lacking = {name for name, text in texts.items() if not has_an_example_that_runs(text)}
    assert sorted(lacking - ERRORS) == []


@dataclasses.dataclass
class Generated:
    field: int


class Inherited(Generated):
    pass


@pytest.mark.parametrize("thing", [Generated, Inherited])
def test_text_that_nobody_wrote_for_a_name_does_not_count(thing):
    assert inspect.getdoc(thing)
    assert not written_docstring(thing)


def test_a_skipped_example_does_not_count():
    assert has_an_example_that_runs(">>> 1\n1")
    assert not has_an_example_that_runs(">>> 1  # doctest: +SKIP\n1")
