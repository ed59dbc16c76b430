"""Compares the packed engine here and on emulated Arm CPUs. `make arm` runs it.

    python tests/kernels/on_arm.py ROOT

ROOT holds an arm64 Python, and its wheels in `wheels/`. Times under emulation mean nothing.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.kernels.cpu import TARGET
from isp_sdk.network.denoising import Noise
from isp_sdk.network.model import load_model
from isp_sdk.network.packed import binary, dense

PROJECT = Path(__file__).resolve().parents[2]
PRODUCTS = {"neoverse-n1": "sdot", "cortex-a72": "smlal"}  # the second is a Raspberry Pi 4's
ALLOWED_DB = 0.02
NOISE = Noise(np.full(3, 1e-4), np.full(3, 2e-4))


def psnr(photos):
    """The mean, in dB, of `bmtnet` on Quad Bayer mosaics of 8-bit photos, told of faint noise."""
    model, cfa = load_model(PROJECT / "models/bmtnet.quad.onnx", "packed"), FAMILIES["quad"]
    errors = []
    for photo in photos.astype(np.float32) / 255:
        colors = cfa.colours(*photo.shape[:2])[..., None]
        mosaic = srgb_decode(np.take_along_axis(photo, colors, axis=2)[..., 0])
        result = srgb_encode(np.concatenate(list(model.bands(mosaic, cfa, noise=NOISE))))
        errors.append(np.mean((result - photo) ** 2))
    return float(np.mean(-10 * np.log10(errors)))


def instructions_of(kernel):
    listing = "".join(kernel.inspect_asm().values())
    return sorted(set(re.findall(r"^\t([a-z]\w*)", listing, re.MULTILINE)))


def report_from_arm(photos):
    facts = {"psnr": psnr(np.load(photos)), "target": TARGET.name}
    kernels = {"products": dense.multiply, "popcounts": binary._popcount_product}
    print(json.dumps(facts | {name: instructions_of(kernel) for name, kernel in kernels.items()}))


def emulated(root, cpu, photos):
    environment = os.environ | {
        "PYTHONPATH": f"{PROJECT}:{root / 'wheels'}",
        "ISP_SDK_CACHE": str(photos.parent / cpu),  # empty, as cached kernels can't be inspected
        "NUMBA_CPU_NAME": cpu,  # under emulation, LLVM sees the host's /proc/cpuinfo
        "NUMBA_CPU_FEATURES": "+neon",
    }
    python = ["qemu-aarch64", "-cpu", cpu, "-L", root, root / "usr/bin/python3.11"]
    command = [*python, __file__, "--emulated", photos]
    return json.loads(subprocess.check_output(command, env=environment))


def compare(root):
    from skimage import data

    photos = np.stack([p[:296, :448] for p in (data.chelsea(), data.astronaut(), data.coffee())])
    here, failed = psnr(photos), False
    print(f"{TARGET.name}: {here:.3f} dB")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "photos.npy"), photos)
        with ThreadPoolExecutor() as pool:
            reports = list(pool.map(lambda cpu: emulated(root, cpu, path), PRODUCTS))
        for (cpu, product), facts in zip(PRODUCTS.items(), reports, strict=True):
            checks = {
                f"within {ALLOWED_DB} dB": abs(facts["psnr"] - here) <= ALLOWED_DB,
                f"products use {product}": product in facts["products"],
                "popcounts use cnt": "cnt" in facts["popcounts"],
            }
            print(f"{cpu}, {facts['target']}: {facts['psnr']:.3f} dB", checks)
            failed |= not all(checks.values())
    return failed


if __name__ == "__main__":
    if sys.argv[1] == "--emulated":
        report_from_arm(sys.argv[2])
    else:
        sys.exit(compare(Path(sys.argv[1]).resolve()))
