"""The Dockerfile, built and run in a chroot. Its base is made by debootstrap, and not pulled."""

import json
import os
import shutil
import subprocess

from harness.debian_roots import bare_system

from .checkout import check_out

# Runs the image's own command, which is in "$@". Buildah applies its user, variables and volume.
RUN = """
ip link set lo up
container=$(buildah from --pull-never holdfast)
trap 'kill $(jobs -p) 2>/dev/null && wait; buildah rm "$container"' EXIT
inside=(buildah run --isolation=chroot "$container" --)
start() {
  "${inside[@]}" sh -c 'echo $$ >/tmp/pid; exec "$@"' sh "$@" &
  curl -fs --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors 127.0.0.1:2379/readyz
}
stop() {
  "${inside[@]}" sh -c 'kill $(cat /tmp/pid)'  # Buildah would turn the signal into SIGKILL.
  wait $!
}
start "$@"
curl -fsS --noproxy '*' -X PUT 127.0.0.1:2379/v1/kv/greeting -d hello
stop
start "$@"
test "$("${inside[@]}" holdfast get greeting)" = hello
test "$("${inside[@]}" sh -c 'stat -c %U /var/lib/holdfast/*' | sort -u)" = holdfast
stop
"""


def tools_in(folder):
    """Returns a function that runs a command, with images apart from any that the user has."""
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/storage"\n'
        f'runroot = "{folder}/run"\n')
    (folder / "containers.conf").write_text(
        f'[engine]\ntmp_dir = "{folder}/tmp"\nevents_logger = "none"\ncgroup_manager = "cgroupfs"\n'
        f'[network]\nnetwork_config_dir = "{folder}/networks"\n')
    env = os.environ | {"CONTAINERS_STORAGE_CONF": folder / "storage.conf",
                        "CONTAINERS_CONF": folder / "containers.conf"}
    return lambda *command, **options: subprocess.run(["unshare", "--mount", *command], env=env,
                                                      check=True, **options)


def build_image(run, folder):
    if not (base := folder / "base.tar").exists():
        shutil.make_archive(base.with_suffix(""), "tar", bare_system("bookworm"))
    run("podman", "import", "--quiet", base, "debian:12")
    (cache := folder / "ccache").mkdir(exist_ok=True)
    run("podman", "build", "--pull-never", "--isolation=chroot", "--format=docker",
        "--layers=false", f"--volume={cache}:/root/.cache/ccache", "--tag=holdfast",
        check_out(folder / "holdfast"))
    run("podman", "image", "prune", "--force")


def run_image(run):
    """In a network of its own, since it listens on every address."""
    [image] = json.loads(run("podman", "image", "inspect", "holdfast",
                             stdout=subprocess.PIPE).stdout)
    command = image["Config"]["Entrypoint"] + image["Config"]["Cmd"]
    run("--net", "bash", "-exc", RUN, "bash", *command)


def trial(folder):
    run = tools_in(folder)
    build_image(run, folder)
    run_image(run)
