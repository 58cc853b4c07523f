"""The shell scripts of this folder, each directly and through a proxy."""

import re
import sys
from pathlib import Path

import pytest

from harness import free_port
from harness.commands import run_to_success

SCRIPTS = [path for path in sorted(Path(__file__).parent.glob("*.sh")) if path.name != "lib.sh"]


@pytest.mark.long
@pytest.mark.parametrize("proxy", ["", "holdfast proxy"], ids=["direct", "proxy"])
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script(script, proxy):
    output = run_to_success(script, env={"PROXY": proxy, "PORT_BASE": str(free_port(run=100)),
                                         "PYTHON": sys.executable, "no_proxy": "*"})
    assert re.search(r"^[1-9]\d* passed, 0 failed$", output, re.M)
