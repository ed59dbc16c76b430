"""Release 0.1's names, arguments, settings and flags. Later releases may only add to them."""

import inspect
import json
import re
from operator import attrgetter
from pathlib import Path

import pytest

import isp_sdk

SURFACE = json.loads(Path(__file__).with_name("surface.json").read_text())


def parameters(name):
    """Each as [name, kind, default]; a required one has no default."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(attrgetter(name)(isp_sdk)).parameters.values()
    ]


def flags(help_text):
    """Whether each flag takes a value."""
    rows = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( \S)?", help_text, re.MULTILINE)
    return {flag: bool(value) for spellings, value in rows for flag in spellings.split(", ")}


@pytest.mark.parametrize(
    ("module", "key"), [(isp_sdk, "names"), (isp_sdk.stages, "stages")], ids=["isp_sdk", "stages"]
)
def test_public_names(module, key):
    assert set(SURFACE[key]) <= set(module.__all__)
    assert all(getattr(module, name) for name in SURFACE[key])


def test_domains_and_errors():
    assert set(SURFACE["domains"]) <= set(isp_sdk.Domain.__members__)
    for name in ("CancelledError", "ConfigError", "InputError", "OutputError"):
        assert issubclass(getattr(isp_sdk, name), isp_sdk.IspError)
    assert issubclass(isp_sdk.Picture, isp_sdk.Frame)


@pytest.mark.parametrize("name", SURFACE["signatures"])
def test_a_released_call_still_binds(name):
    released, current = SURFACE["signatures"][name], parameters(name)
    by_position = [p[0] for p in released if p[1] == "POSITIONAL_OR_KEYWORD"]
    now_by_position = [p[0] for p in current if p[1] == "POSITIONAL_OR_KEYWORD"]
    assert now_by_position[: len(by_position)] == by_position
    defaults = {p[0]: p[2:] for p in current}
    for parameter, _, *default in released:
        assert parameter in defaults
        if default not in ([], ["<factory>"]):
            assert defaults[parameter] == default
    required = {p[0] for p in current if len(p) == 2 and not p[1].startswith("VAR_")}
    assert required <= {p[0] for p in released if len(p) == 2}


@pytest.mark.parametrize("name", SURFACE["stages"])
def test_a_stage_keeps_its_settings_defaults_and_values(name):
    released, stage = SURFACE["stages"][name], getattr(isp_sdk.stages, name)
    for setting, default in released["defaults"].items():
        assert json.loads(json.dumps(stage.model_fields[setting].default)) == default
    for setting, values in released["accepts"].items():
        for value in values:
            stage(**{setting: value})
    for taken, given in released["domains"].items():
        assert stage().domains[isp_sdk.Domain[taken]].name == given


def test_stage_types(isp):
    listing = isp("stages").stdout
    for stage in SURFACE["stages"].values():
        assert re.search(rf"^{stage['type']}\b", listing, re.MULTILINE)


@pytest.mark.parametrize("name", SURFACE["pipelines"])
def test_a_built_in_takes_the_settings_that_it_took(name):
    settings = SURFACE["pipelines"][name]
    assert isp_sdk.Pipeline.load(name, settings).stages
    assert isp_sdk.Pipeline.load(name.removesuffix(".yaml")).stages


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_command_keeps_its_flags(isp, command):
    current = flags(isp(*command.split()[1:], "--help").stdout)
    assert SURFACE["flags"][command].items() <= current.items()
