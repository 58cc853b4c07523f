"""Starting and stopping: settings from each source, refusals, signals and `./dev up`."""

import json
import re
import signal
import subprocess

import pytest

import harness
from harness import defer, holdfast, wait_for


def test_a_member_runs_from_etcds_file_variables_and_flags_together(make_cluster):
    cluster, port = make_cluster(0), harness.free_port()
    (cluster.folder / "etcd.yaml").write_text(
        f"name: from-file\nlisten-client-urls: http://{harness.HOST}:{port}\nmax-txn-ops: 1\n"
        "max-wals: 5\nlog-format: json\nenable-v2: false\n")
    member = harness.Node("m", [harness.PROGRAM, "serve", "-config-file=etcd.yaml",
                                "--audit-log", "audit"], cluster.folder, port)
    member.env = {"ETCD_LISTEN_PEER_URLS": cluster.new_url(), "HOLDFAST_ZONE": "z"}
    cluster.processes.append(member.start())
    member.wait_ready()
    assert re.search(r"from-file +\w+ +leader +z ", member.cli("status").stdout)
    result = member.cli("txn", "--then", "put a 1", "--then", "put b 1", check=False)
    assert "too many operations" in result.stderr
    token = member.cli("auth", "init").stdout.strip()

    member.signal(signal.SIGHUP)
    assert member.stop() == 0
    lines = [json.loads(line)["msg"] for line in member.log().splitlines()]
    assert sum("max-wals" in line for line in lines) == 1
    assert (cluster.folder / "from-file.etcd").is_dir()
    audit = (cluster.folder / "audit").read_text()
    assert re.search(r"^\d{4}-.*Z$", json.loads(audit.splitlines()[0])["time"])
    assert token not in audit + member.log()


def test_check_prints_the_settings_without_secrets():
    result = holdfast("proxy", "--check", "--endpoints=a:1,b:1", env={"HOLDFAST_TOKEN": "t"})
    assert result.stdout == 'endpoints: "a:1" "b:1"\ntoken: (secret)\n'


def test_a_refusal_names_its_cause(make_cluster, tmp_path):
    running, folder = make_cluster(1).members[0], tmp_path
    free = [f"--listen-{side}-urls=http://{harness.HOST}:{harness.free_port()}"
            for side in ("client", "peer")]
    for code, cause, flags in [
        (2, "did you mean --data-dir?", ["--datadir=x"]),
        (2, "write --flag=false", ["--auto-tls", "false"]),
        (2, "not supported", [*free, "--discovery=https://example.com/token"]),
        (1, "in use", [free[1], f"--listen-client-urls={running.url}"]),
        (1, str(running.data_dir), [*free, f"--data-dir={running.data_dir}"]),
        (1, '"absent.crt" cannot be read',
         [*(flag.replace("http", "https") for flag in free), "--tls=absent"]),
    ]:
        result = holdfast("serve", *flags, check=False, cwd=folder)
        assert result.returncode == code, result
        assert cause in result.stderr


def test_a_proxy_and_the_command_line_speak_over_a_unix_socket(make_cluster):
    cluster = make_cluster(1)
    url = f"unix://{cluster.folder}/proxy.sock"
    port = harness.free_port()
    proxy = cluster.proxy("--listen-addr", f"{harness.HOST}:{port},{url}", port=port)
    holdfast("put", "k", "v", "--endpoints", url, "--command-timeout", "30s")
    assert proxy.get("k") == "v"
    assert proxy.stop() == 0


def dev_up(folder, port, *flags):
    up = harness.Process("up", [harness.ROOT / "dev", "up", *flags], folder,
                         {"DEV_PORT": str(port), "DEV_DATA": str(folder)})
    up.log_path.unlink(missing_ok=True)
    up.start()
    defer(lambda: up.running() and up.stop())
    wait_for(lambda: "Ctrl-C" in up.log() or not up.running(), "./dev up", seconds=600)
    assert up.running(), up.log()
    return up


@pytest.mark.xdist_group("build")  # Two builds in one folder would clash.
@pytest.mark.parametrize("flags", [[], ["--tls"]], ids=["plain", "tls"])
def test_dev_up_suggests_commands_that_work_and_keeps_its_data(tmp_path, flags):
    folder, port = tmp_path, harness.free_port(run=8)
    up = dev_up(folder, port, *flags)
    commands = re.findall(r"^  ((?:curl|build/holdfast) .*)", up.log(), re.M)
    assert len(commands) == 4

    def run(command):
        return subprocess.run(command, shell=True, cwd=harness.ROOT, check=True, text=True,
                              capture_output=True, env=harness.environment()).stdout

    outputs = list(map(run, commands))
    assert json.loads(outputs[1])["value"] == "hello"
    assert re.search(r"m3 +\w+ +\w+ +zone-3", outputs[3])
    assert up.stop() == 0
    with pytest.raises(subprocess.CalledProcessError):
        run(commands[1])
    up = dev_up(folder, port, *flags)
    assert run(commands[2]) == "hello"
    up.stop()
