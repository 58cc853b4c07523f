"""Runs the `holdfast` examples of the README and the guides, through a proxy.

An example is a line of an sh block that calls a client command. A comment at its end is what it
prints. Those before the first `auth init` also run over TLS, as a jailed tenant.
"""

import re
import subprocess

import pytest

import harness

EXAMPLE = re.compile(r"(^|[(|] ?)(build/)?holdfast (?!serve|proxy)")


def examples(page):
    blocks = re.findall(r"```sh\n(.*?)```", (harness.ROOT / page).read_text(), re.S)
    return list(filter(EXAMPLE.search, "".join(blocks).replace("\\\n", "").splitlines()))


def run_all(folder, lines, **variables):
    assert lines
    script = "".join(line.replace("build/holdfast", "holdfast") + "\nprintf '\\0'\n"
                     for line in lines)
    env = harness.environment(HOLDFAST_COMMAND_TIMEOUT="30s", **variables)
    result = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], text=True,
                            capture_output=True, cwd=folder, timeout=harness.TIMEOUT,
                            stdin=subprocess.DEVNULL, check=False, env=env)
    outputs = result.stdout.split("\0")
    assert result.returncode == 0, f"{lines[len(outputs) - 1:][:1]}: {result.stderr}"
    for line, output in zip(lines, outputs):
        if "  # " in line:
            assert output.strip() == line.split("  # ")[1], line


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial/first-cluster.md",
                                  "docs/reference/cli.md", "docs/guides/tls.md",
                                  "docs/guides/history.md"])
def test_in_plain_text(make_cluster, tmp_path, page):
    run_all(tmp_path, examples(page), HOLDFAST_ENDPOINTS=make_cluster(1).proxy().url)


def test_the_guide_to_tenants(make_cluster, tmp_path):
    lines = examples("docs/guides/tenants.md")
    assert len(lines) > 10
    run_all(tmp_path, lines, HOLDFAST_ENDPOINTS=make_cluster(1).proxy().url)


@pytest.mark.parametrize("page", ["README.md", "docs/reference/cli.md"])
def test_over_tls_as_a_tenant(make_cluster, tmp_path, page):
    cluster = make_cluster(1, tls=True)
    member, proxy = cluster.members[0], cluster.proxy("--client-cert-optional")
    member.cli("auth", "init")
    token = member.cli("tenant", "add", "app", "--prefix", "app/", "--jail").stdout
    lines = examples(page)
    end = next(i for i, line in enumerate(lines) if "auth init" in line)
    run_all(tmp_path, lines[:end], HOLDFAST_ENDPOINTS=proxy.url, HOLDFAST_TOKEN=token.strip(),
            HOLDFAST_CACERT=str(cluster.authority.ca))


def test_links_between_pages_lead_somewhere():
    for page in (harness.ROOT / "README.md", *(harness.ROOT / "docs").rglob("*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
