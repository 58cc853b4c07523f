"""Plain CMake, with the newest compiler and libraries of conda-forge."""

import shutil
import subprocess
import sys

from .checkout import check_out

# Without its bound, the solver takes an old spdlog that does not hold fmt back.
PACKAGES = """gxx cmake ninja pkg-config libabseil libboost-devel libnghttp2 libprotobuf
    libxcrypt fmt mimalloc openssl prometheus-cpp spdlog>=1.15 xxhash yaml-cpp zlib""".split()
BUILD_AND_TEST = f"""
cmake -G Ninja -B build -DCMAKE_PREFIX_PATH="$CONDA_PREFIX" -DHOLDFAST_TESTS=OFF
cmake --build build --parallel "$(nproc)"
cd tests
{sys.executable} -m pytest --quiet --numprocesses=4 --dist=loadgroup -k "not dev_up" \\
  conformance integration
"""


def trial(folder, command):
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not conda:
        sys.exit("This trial needs micromamba, mamba or conda.")
    prefix = folder / "prefix"
    if not (prefix / "bin/cmake").exists():
        subprocess.run([conda, "create", "-y", "-p", prefix, "-c", "conda-forge", *PACKAGES],
                       check=True)
    subprocess.run([conda, "run", "-p", prefix, "bash", "-ec", command or BUILD_AND_TEST],
                   cwd=check_out(folder / "holdfast"), check=True)
