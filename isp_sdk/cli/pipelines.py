"""`isp pipelines`"""

import click

from isp_sdk.core.built_ins import built_in_name
from isp_sdk.core.errors import ConfigError, suggest


@click.command()
@click.argument("name", required=False)
def pipelines(name: str | None) -> None:
    """List the built-in pipelines, or print one to start your own from."""
    from isp_sdk.pipeline.config import built_in_pipelines

    texts = {stem: path.read_text(encoding="utf-8") for stem, path in built_in_pipelines().items()}
    if name is None:
        for stem, text in texts.items():
            click.echo(f"{stem + '.yaml':<18}{text.splitlines()[0].removeprefix('# ')}")
    elif built_in_name(name) in texts:
        click.echo(texts[built_in_name(name)], nl=False)
    else:
        raise ConfigError(f"There is no built-in pipeline '{name}'. {suggest(name, texts)}")
