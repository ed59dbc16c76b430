import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from isp_sdk.cli.main import isp as isp_command
from isp_sdk.kernels import compiling

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

compiling._CompileNotice.given = True  # whether it appears depends on the order of the tests

_DATA = os.environ.get("ISP_TEST_DATA") and Path(os.environ["ISP_TEST_DATA"]).absolute()


@pytest.fixture
def data():
    if not _DATA:
        pytest.skip("ISP_TEST_DATA is not set")
    return _DATA


@pytest.fixture
def isp(tmp_path, monkeypatch):
    """Runs the command in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        result = CliRunner().invoke(isp_command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return call
