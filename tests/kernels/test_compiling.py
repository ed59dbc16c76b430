import os
import subprocess
import sys

import pytest

KERNEL = """
from isp_sdk.kernels.compiling import kernel
from package.inner import number

@kernel
def outer():
    return number()
"""
HELPER = "from isp_sdk.kernels.compiling import helper\n@helper\ndef number():\n    return {}\n"


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "package").mkdir()
    (folder / "outer.py").write_text(KERNEL)
    (folder / "inner.py").write_text(HELPER.format(1))
    return folder


def result_and_cache_hits(package):
    script = "from package.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    environment = os.environ | {"XDG_CACHE_HOME": str(package.parent / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()


def test_a_changed_helper_is_not_served_from_the_cache(package):
    assert result_and_cache_hits(package) == ["1", "0"]
    (package / "inner.py").write_text(HELPER.format(22))
    assert result_and_cache_hits(package) == ["22", "0"]
    assert result_and_cache_hits(package) == ["22", "1"]


def test_kernels_are_cached_when_the_install_cannot_be_written(package):
    (package / "__pycache__").touch()  # stops root too, as permissions would not
    assert result_and_cache_hits(package) == ["1", "0"]
    assert result_and_cache_hits(package) == ["1", "1"]
