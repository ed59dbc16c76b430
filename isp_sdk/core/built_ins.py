"""The YAML files that ship with the package, and how a name picks between them and a user's."""

from collections.abc import Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path

from isp_sdk.core.yaml_text import normal_key


def built_in_files(package: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files(package))).glob("*.yaml"))}


def built_in_name(name: str) -> str:
    """
    >>> built_in_name("Quad-Bayer.YML")
    'quad_bayer'
    """
    return normal_key(name).removesuffix(".yaml").removesuffix(".yml")


def has_folder(name: str | PathLike[str]) -> bool:
    return Path(name).name != str(name)


def find_file(name: str | PathLike[str], built_ins: Mapping[str, Path]) -> Path | None:
    """An existing file wins over a built-in of the same name. A path never names a built-in."""
    path = Path(name)
    if path.exists() and not path.is_dir():
        return path
    by_name = {normal_key(stem): file for stem, file in built_ins.items()}
    return None if has_folder(name) else by_name.get(built_in_name(path.name))
