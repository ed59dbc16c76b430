"""Parameters that several stages share."""

import re
from os import PathLike
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo

from isp_sdk.core.errors import ConfigError, suggest
from isp_sdk.network.model import EngineName
from isp_sdk.network.model_file import ModelFile
from isp_sdk.pipeline.parameters import given_path

Engine = Annotated[
    EngineName,
    Field(description="auto is packed on the CPU and onnxruntime (the [gpu] extra) on CUDA."),
]


def split_numbers(value: Any) -> Any:
    """Lets a list of numbers be typed as `2.1,1,1.6`, and a matrix by rows or flat."""
    if isinstance(value, str) and re.search(r"\d", value):
        return re.findall(r"[^\s,;()\[\]]+", value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple) and all(isinstance(row, list | tuple) for row in value):
        return [number for row in value for number in row]
    return value


def model_name(task: str, names: tuple[str, ...]) -> BeforeValidator:
    """Gives one of `names`, or the absolute path of a sound model for this task."""

    def validate(value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | PathLike):
            return value
        name = str(value).lower().replace("_", "-")
        if name in names:
            return name
        path = given_path(value, info)
        if not path.is_file():
            hint = f"There is no file {path}." if path.suffix else suggest(name, names)
            raise ValueError(f"it is neither a model's name nor its path. {hint}")
        try:
            stated = ModelFile.load(path).contract.architecture.task
        except ConfigError as error:
            raise ValueError(str(error)) from error
        if stated != task:
            raise ValueError(f"that model is made to {stated}. Name one that can {task}")
        return str(path)

    return BeforeValidator(validate)
