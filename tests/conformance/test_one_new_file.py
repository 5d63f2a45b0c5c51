"""The file in docs/extending.md, put into a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import feint

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


def test_one_new_file_adds_an_explorer(tmp_path):
    package = shutil.copytree(Path(feint.__file__).parent, tmp_path / "feint")
    [source] = re.findall(r"^```py\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    (package / "explorers" / "softmax.py").write_text(source)
    # A changed package would compile everything again, so its kernels run as Python.
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-m", "feint", "simulate", "iris", "--json"]
    command += ["--explorer", "softmax:sharpness=20"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["mean_reward"] > 0.6
