"""A copy of the last commit, for a trial to build in."""

import subprocess

import harness


def check_out(folder):
    """Files that have not changed since the last call keep their times, and are not built again."""
    folder.mkdir(exist_ok=True)
    for words in (["init"], ["fetch", harness.ROOT, "HEAD"], ["checkout", "-f", "FETCH_HEAD"]):
        subprocess.run(["git", "-C", folder, words[0], "--quiet", *words[1:]], check=True)
    return folder
