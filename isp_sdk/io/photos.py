"""Ordinary 8-bit photos: the ground truth for simulation, training and evaluation."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import InputError

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")


def list_photos(folder: Path) -> list[Path]:
    """The photos in a folder and below it, in a fixed order."""
    photos = sorted(
        path
        for path in folder.rglob("[!.]*")
        if path.suffix.lower() in _SUFFIXES and path.is_file()
    )
    if not photos:
        raise InputError(f"{folder}: no photos found. Name a folder of PNG, JPEG or WebP files.")
    return photos


def read_photo(path: Path) -> NDArray[np.uint8]:
    """H × W × 3, RGB, upright."""
    try:
        contents = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the name.") from error
    photo = cv2.imdecode(contents, cv2.IMREAD_COLOR_RGB) if contents.size else None
    if photo is None:
        raise InputError(f"{path}: not a readable photo. Use a whole PNG, JPEG, WebP or TIFF file.")
    return np.asarray(photo, np.uint8)
