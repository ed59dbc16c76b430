"""`isp stages`"""

import inspect
from typing import Any

import click

from isp_sdk.cli.console import say
from isp_sdk.errors import ConfigError


@click.command()
def stages() -> None:
    """List the stages and their parameters."""
    from isp_sdk.pipeline.registry import stage_class, stage_types

    for name in stage_types():
        try:
            stage = stage_class(name)
        except ConfigError as error:
            say("note", error)
            continue
        click.echo(f"{name}: {inspect.cleandoc(stage.__doc__ or '')}")
        for parameter, schema in stage.model_json_schema().get("properties", {}).items():
            default = str(schema.get("default", "required")).lower()
            click.echo(f"  {parameter} = {default}{_limits(schema)}")
            click.echo(click.wrap_text(schema.get("description", ""), 96, " " * 6, " " * 6))
        click.echo()


def _limits(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return f"  ({', '.join(map(str, schema['enum']))})"
    return (
        f"  ({schema['minimum']} to {schema['maximum']})"
        if {"minimum", "maximum"} <= schema.keys()
        else ""
    )
