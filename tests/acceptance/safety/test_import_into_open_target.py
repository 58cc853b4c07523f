"""An import does not copy keys that only client certificates guard to where anyone reads them."""

import pytest

from harness import ETCD, HOLDFAST

DIRECTIONS = pytest.mark.parametrize(
    "old, new", [(ETCD, HOLDFAST), (HOLDFAST, ETCD)], ids=["from-etcd", "into-etcd"])


def run_import(source, target, *flags):
    if target.program.is_etcd:
        flags += ("--into-etcd", "--allow-lower-revisions")
    return target.cli("import", "--from", source.url, "--settle=1ms",
                      "--from-tls", source.authority.folder / "root", *flags, check=False)


def holding_a_secret(make_cluster, *flags, program=HOLDFAST):
    source = make_cluster(1, flags, tls=True, program=program).members[0]
    source.cli("put", "secret", "hidden")
    return source


@DIRECTIONS
def test_a_plain_text_target_needs_the_flag(make_cluster, old, new):
    source = holding_a_secret(make_cluster, program=old)
    target = make_cluster(1, program=new).members[0]
    refused = run_import(source, target)
    assert refused.returncode != 0 and "--allow-open-target" in refused.stderr
    assert target.get("secret") is None
    assert run_import(source, target, "--allow-open-target").returncode == 0
    assert target.get("secret") == "hidden"


@DIRECTIONS
def test_a_target_that_demands_certificates_needs_no_flag(make_cluster, old, new):
    source = holding_a_secret(make_cluster, program=old)
    target = make_cluster(1, tls=True, program=new).members[0]
    result = run_import(source, target)
    assert result.returncode == 0, result.stderr
    assert target.cli("get", "secret").stdout == "hidden"


def test_a_target_whose_certificates_are_optional_needs_auth(make_cluster):
    source = holding_a_secret(make_cluster)
    target = make_cluster(1, ["--client-cert-optional"], tls=True).members[0]
    assert "--allow-open-target" in run_import(source, target).stderr
    target.cli("auth", "init")
    assert run_import(source, target).returncode == 0


def test_a_source_that_is_open_itself_needs_no_flag(make_cluster):
    source = holding_a_secret(make_cluster, "--client-cert-optional")
    assert run_import(source, make_cluster().members[0]).returncode == 0
