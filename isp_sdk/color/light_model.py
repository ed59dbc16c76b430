"""The learned white balance's weights, and their file."""

import json
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from isp_sdk.color.chroma_histograms import BINS, HISTOGRAMS, Floats
from isp_sdk.color.spaces import Matrix
from isp_sdk.core.errors import ConfigError

VERSION = 1
"""It also stands for the bins and weightings in `chroma_histograms`."""
SHIPPED = Path(str(files("isp_sdk.models"))) / "white-balance.json"


class LightModel(NamedTuple):
    filters: Matrix
    """(HISTOGRAMS, BINS, BINS): a colour's vote for the light at each offset from it."""
    prior: Matrix
    """(BINS, BINS): each light's log odds before the scene is seen."""

    def log_odds(self, histograms: Floats) -> Matrix:
        """(BINS, BINS): of each light, for the scene that has these histograms."""
        votes = (np.fft.rfft2(histograms) * np.fft.rfft2(self.filters)).sum(axis=0)
        return np.fft.irfft2(votes) + self.prior

    def to_json(self) -> bytes:
        tables = {name: table.round(2).tolist() for name, table in self._asdict().items()}
        return json.dumps({"version": VERSION, **tables}, separators=(",", ":")).encode() + b"\n"


def read_light_model(path: Path = SHIPPED) -> LightModel:
    """Cached until the file changes.

    >>> read_light_model().prior.shape
    (48, 48)
    """
    try:
        return _read(path, path.stat().st_mtime_ns)
    except OSError as error:
        raise ConfigError(f"{path}: can't be read ({error.strerror}). Check the name.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigError(
            f"{path}: this is no white balance model. Make one with `isp train-white-balance`."
        ) from error


@lru_cache(maxsize=4)
def _read(path: Path, _modified: int) -> LightModel:
    stored = json.loads(path.read_bytes())
    if stored["version"] > VERSION:
        raise ConfigError(f"{path}: this model is from a later release. Upgrade isp-sdk.")
    return LightModel(
        np.asarray_chkfinite(stored["filters"], np.float64).reshape(HISTOGRAMS, BINS, BINS),
        np.asarray_chkfinite(stored["prior"], np.float64).reshape(BINS, BINS),
    )
