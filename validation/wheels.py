"""Installing Sherpa 3 and madspace from PyPI. Sherpa's wheels need Python 3.13, which `micromamba` provides."""

import os
import subprocess
from pathlib import Path

PREFIX = Path(os.environ.get("WHEELS_PREFIX", Path(__file__).parent / "peers" / "wheels")).resolve()
PYTHON = PREFIX / "bin/python"
PACKAGES = PREFIX / "lib/python3.13/site-packages"
ENVIRONMENT = os.environ | {"PYTHONPATH": ""}


def install():
    if not PYTHON.exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge", "python=3.13", "pip"], check=True
        )
    if not (PACKAGES / "madspace").exists():
        wanted = ["sherpa-mc>=3.0.3b2,<3.1", "madspace==0.2.1", "numpy"]
        subprocess.run(
            [PYTHON, "-m", "pip", "install", "-q", "--only-binary", ":all:", *wanted], env=ENVIRONMENT, check=True
        )
