"""`isp stages`"""

import json

import click


@click.command()
@click.option("--schema", is_flag=True, help="Print a JSON Schema for pipeline files.")
@click.option("--markdown", is_flag=True, help="Print a reference page.")
def stages(schema: bool, markdown: bool) -> None:
    """List the stages and their parameters, plugins included."""
    from isp_sdk.pipeline import reference

    if schema or markdown:
        click.echo(
            json.dumps(reference.pipeline_schema(), indent=1) if schema else reference.markdown()
        )
        return
    for name, stage in reference.stage_schemas():
        click.echo(f"{name}: {stage['description']}")
        for parameter, default, allowed, description in reference.parameters(stage):
            click.echo(f"  {parameter} = {default}  ({allowed})")
            click.echo(click.wrap_text(description, 96, " " * 6, " " * 6))
        click.echo()
