"""What the build does on machines that are not like CI's."""

import shutil
import subprocess

import pytest

from harness import ROOT

AS_IN_CI = {"CMAKE_SYSTEM_PROCESSOR": "x86_64", "CMAKE_CXX_COMPILER_ID": "GNU",
            "CMAKE_CXX_COMPILER_VERSION": "12.2.0", "Boost_VERSION": "1.81.0",
            "Protobuf_VERSION": "3.21.12"}


@pytest.mark.parametrize("differences, errors", [
    ({}, True),
    ({"CMAKE_CXX_COMPILER_VERSION": "14.2.0"}, False),
    ({"CMAKE_CXX_COMPILER_ID": "Clang"}, False),
    ({"CMAKE_SYSTEM_PROCESSOR": "aarch64"}, False),
    ({"Boost_VERSION": "1.91.0"}, False),
    ({"Protobuf_VERSION": "35.1.0"}, False),
    ({"CMAKE_CXX_FLAGS": "-O3"}, False),
    ({"HOLDFAST_WERROR": "OFF"}, False),
    ({"CMAKE_CXX_COMPILER_VERSION": "14.2.0", "HOLDFAST_WERROR": "ON"}, True),
])
def test_warnings_are_errors_only_as_in_ci_or_on_request(tmp_path, differences, errors):
    script = tmp_path / "show.cmake"
    script.write_text(f'include("{ROOT}/cmake/warnings.cmake")\n'
                      'message("${HOLDFAST_WARNINGS}")\n')
    settings = [f"-D{name}={value}" for name, value in (AS_IN_CI | differences).items()]
    flags = subprocess.check_output(["cmake", *settings, "-P", script], text=True,
                                    stderr=subprocess.STDOUT)
    assert flags.strip() == ("-Wall;-Wextra;-Werror" if errors else "-Wall;-Wextra")


def test_a_system_without_apt_is_told_what_to_install(tmp_path):
    script = 'set -e; source tools/packages.sh; install_packages "${BUILD_PACKAGES[@]}"'
    result = subprocess.run([shutil.which("bash"), "-c", script], cwd=ROOT, env={"PATH": tmp_path},
                            capture_output=True, text=True, check=True)
    assert "no apt" in result.stderr
    assert {"  g++", "  libboost-json-dev", "  libnghttp2-dev"} < set(result.stderr.splitlines())
