"""`isp warm`. Its runs share the usual cache, so they are slow only where that is empty."""

import json
import subprocess
import sys

from scenes import ROOT

from isp_sdk.kernels.notices import tally
from isp_sdk.tools import warming

# In a process of its own, since other tests leave kernels in memory.
SCRIPT = """
import json, pkgutil, sys
from importlib import import_module
from numba.core.dispatcher import Dispatcher
import isp_sdk
from isp_sdk.kernels.notices import tally
from isp_sdk.tools.warming import warm

warm()
before = tally.total()
frame = isp_sdk.read(sys.argv[1])
for name in ("hybridevs", "photo", "preview"):
    isp_sdk.Pipeline.load(name, device="cpu").run(frame, threads=2).save(sys.argv[2])
for module in pkgutil.walk_packages(isp_sdk.__path__, "isp_sdk."):
    if module.name.split(".")[1] in ("color", "filters", "io", "network", "stages"):
        import_module(module.name)
modules = [module for name, module in sys.modules.items() if name.startswith("isp_sdk.")]
compiled = {v for module in modules for v in vars(module).values() if isinstance(v, Dispatcher)}
inner = {name for function in compiled for name in function.py_func.__code__.co_names}
kernels = [f for f in compiled if f.targetoptions.get("nogil")]  # Python never calls a helper
cold = [f.__name__ for f in kernels if not f.signatures and f.__name__ not in inner]
print(json.dumps({"cold": sorted(cold), "needed later": tally.total() - before}))
"""


def test_warming_reaches_every_kernel_and_leaves_a_run_none_to_compile(tmp_path):
    command = [sys.executable, "-c", SCRIPT, ROOT / "examples/raw.dng", tmp_path / "a.jpg"]
    report = json.loads(subprocess.check_output(command))
    assert report == {"cold": [], "needed later": 0}


def test_warming_fails_if_the_kernels_are_not_kept(isp, monkeypatch, tmp_path):
    (tmp_path / "cache").touch()
    monkeypatch.setenv("ISP_SDK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(warming, "_runs", lambda: [lambda: tally.update(["unsaved"])])
    assert "cache can't be written" in isp("warm", status=1).stderr
