"""Debian 13 has the packages that ./dev asks for. `./dev portability debian` builds with them."""

import os
import re

from harness import ROOT
from harness.debian_roots import run


def test_apt_can_install_what_the_readme_s_commands_need(tmp_path):
    """apt gets Debian 13's lists and an empty system, and only says what it would do."""
    for folder in ("lists/partial", "cache/archives/partial", "dpkg"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "dpkg/status").touch()
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
                 "Label: Debian").stdout.split()[0]
    (tmp_path / "sources.list").write_text(
        f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} trixie main\n")
    (tmp_path / "apt.conf").write_text(f"""
        Dir::Etc::SourceList "{tmp_path}/sources.list"; Dir::Etc::SourceParts "-";
        Dir::State::Lists "{tmp_path}/lists"; Dir::State::status "{tmp_path}/dpkg/status";
        Dir::Cache "{tmp_path}/cache"; APT::Get::Simulate "true";
    """)
    env = os.environ | {"APT_CONFIG": tmp_path / "apt.conf", "DPKG_ADMINDIR": tmp_path / "dpkg"}
    plan = run("bash", "-ec", "source tools/packages.sh\n"
               'install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" dpkg-dev',
               cwd=ROOT, env=env).stdout
    assert {"g++-14", "libboost-url-dev", "libgtest-dev"} < set(re.findall(r"Inst (\S+)", plan))
