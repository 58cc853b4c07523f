"""Runs the `holdfast` examples of the README and the guides, through a proxy.

An example is a line of an sh block that calls a client command. A comment at its end is what it
prints. Those before the first `auth init` also run over TLS, as a jailed tenant.
"""

import re
import subprocess

import harness

EXAMPLE = re.compile(r"(^|[(|] ?)(build/)?holdfast (?!serve|proxy)")


def examples(page):
    blocks = re.findall(r"```sh\n(.*?)```", (harness.ROOT / page).read_text(), re.S)
    return list(filter(EXAMPLE.search, "".join(blocks).replace("\\\n", "").splitlines()))


class ExamplesTest(harness.TestCase):
    def run_all(self, lines, **variables):
        self.assertTrue(lines)
        script = "".join(line.replace("build/holdfast", "holdfast") + "\nprintf '\\0'\n"
                         for line in lines)
        env = harness.environment(HOLDFAST_COMMAND_TIMEOUT="30s", **variables)
        result = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], text=True,
                                capture_output=True, cwd=self.scratch(), timeout=harness.PATIENCE,
                                stdin=subprocess.DEVNULL, check=False, env=env)
        outputs = result.stdout.split("\0")
        self.assertEqual(result.returncode, 0, f"{lines[len(outputs) - 1:][:1]}: {result.stderr}")
        for line, output in zip(lines, outputs):
            if "  # " in line:
                self.assertEqual(output.strip(), line.split("  # ")[1], line)

    def test_in_plain_text(self):
        for page in ("README.md", "docs/cli.md", "docs/tls.md"):
            with self.subTest(page):
                proxy = self.cluster(1).proxy()
                self.run_all(examples(page), HOLDFAST_ENDPOINTS=proxy.url)

    def test_over_tls_as_a_tenant(self):
        cluster = self.cluster(1, tls=True)
        member, proxy = cluster.members[0], cluster.proxy("--client-cert-optional")
        member.cli("auth", "init")
        for page in ("README.md", "docs/cli.md"):
            with self.subTest(page):
                name = page.replace("/", "-")
                token = member.cli("tenant", "add", name, "--prefix", f"{name}/", "--jail").stdout
                lines = examples(page)
                end = next(i for i, line in enumerate(lines) if "auth init" in line)
                self.run_all(lines[:end], HOLDFAST_ENDPOINTS=proxy.url,
                             HOLDFAST_TOKEN=token.strip(),
                             HOLDFAST_CACERT=str(cluster.authority.ca))

    def test_links_between_pages_lead_somewhere(self):
        for page in (harness.ROOT / "README.md", *(harness.ROOT / "docs").glob("*.md")):
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
                self.assertTrue((page.parent / target).exists(), f"{page.name}: {target}")
