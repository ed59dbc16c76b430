import os
import shutil
import subprocess
import sys
import zipfile

from scenes import ROOT

WITHOUT_EXTRAS = """
import sys
extras = "torch onnx distributed onnxruntime skimage tifffile PIL scipy".split()
sys.modules.update(dict.fromkeys(extras))
import isp_sdk.cli.main, isp_sdk.models
assert all("unpacked" in module.__file__ for module in (isp_sdk, isp_sdk.models))
isp_sdk.cli.main.main()
"""


def test_the_wheel_works_alone_and_without_the_extras(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "data", "runs", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "-wn", "-o", tmp_path, source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "unpacked")
        names = set(wheel.namelist())
    shipped = (
        path for kind in ("py", "json", "jinja") for path in source.glob(f"isp_sdk/**/*.{kind}")
    )
    assert {str(path.relative_to(source)) for path in shipped} <= names
    assert not any(name.endswith(".pt") for name in names)

    def isp(*arguments):
        """Its kernels come from the user's cache, which knows them by their source's content."""
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "unpacked")}
        command = [sys.executable, "-c", WITHOUT_EXTRAS, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert isp("run", "--pipeline", "hybridevs.yaml", ROOT / "examples/raw.dng").returncode == 0
    assert (tmp_path / "raw.png").exists()
    assert "[train] extra" in isp("export", "a.pt", "-o", "a.onnx").stderr
