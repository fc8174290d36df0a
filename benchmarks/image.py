"""Builds the Dockerfile with Buildah and has the image review a pull request: `python -m benchmarks.image`.

It needs root, buildah and debootstrap, but no Docker engine and no image registry.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fake_github import FakeGitHub
from tests.server import CHECKOUT, RunningServer
from tests.workload import START, faults_in, flawed_test

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
DATABASE_OWNER = ("stat", "--format=%u", "/data/skipjack.sqlite")


class Buildah:
    def __init__(self, folder):
        self.command = ["buildah", "--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/state"]

    def __call__(self, *arguments):
        return subprocess.run([*self.command, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    def run_in(self, container, *options):
        """The start of a command that runs in the container, on this machine's network."""
        return [*self.command, "run", "--isolation=chroot", *options, container, "--"]


def build(buildah, root):
    if not (root / "usr/bin/python3").exists():
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", root], stdout=sys.stderr, check=True)
    base = buildah("from", "scratch")
    buildah("add", "--quiet", base, root, "/")
    buildah("copy", "--quiet", base, CERTIFICATES, "/etc/ssl/builder.crt")  # trust what this machine trusts
    buildah("config", "--env=PIP_CERT=/etc/ssl/builder.crt", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
    buildah("commit", "--quiet", "--rm", base, "base")
    # Only Docker's format has health checks.
    flags = ["--isolation=chroot", "--pull-never", "--format=docker", "--build-arg=BASE_IMAGE=localhost/base"]
    subprocess.run([*buildah.command, "bud", *flags, "--tag=skipjack", CHECKOUT], stdout=sys.stderr, check=True)


def stop_container(buildah_process):
    """Signals the entry point, as an engine would. Buildah itself would kill it and leave the server running."""
    pid = buildah_process.pid
    while Path(f"/proc/{pid}/comm").read_text().strip() != "tini":
        pid = int(subprocess.check_output(["pgrep", "--oldest", "--parent", str(pid)]))
    os.kill(pid, signal.SIGTERM)
    buildah_process.wait(120)


def review_with_image(buildah):
    """Returns what is wrong."""
    config = json.loads(buildah("inspect", "--type=image", "skipjack"))["Docker"]["config"]
    container = buildah("from", "--pull-never", "skipjack")
    with FakeGitHub() as hub:
        server = RunningServer(hub)
        settings = hub.environment | {"SKIPJACK_HOST": "127.0.0.1", "SKIPJACK_PORT": server.port}
        settings["SKIPJACK_METRICS_TOKEN"] = server.settings["metrics_token"]
        options = [f"--env={name}={value}" for name, value in settings.items()]
        inside = buildah.run_in(container, *options)
        server.command = [*inside, *config["Entrypoint"]]
        health_check = [*inside, *config["Healthcheck"]["Test"][1:]]
        with server:
            try:
                pull = hub.create_repo("acme/gpu", START).open_pull(flawed_test(2))
                server.settle()
                print(*(f"{comment.path}:{comment.line}\n{comment.body}" for comment in pull.comments), sep="\n")
                checks = {
                    "the health check passes": subprocess.run(health_check).returncode == 0,
                    "doctor finds no fault": subprocess.run([*server.command, "doctor"]).returncode == 0,
                    "it does not run as root": int(subprocess.check_output([*inside, *DATABASE_OWNER])) != 0,
                    "its one volume is /data": list(config["Volumes"]) == ["/data"],
                }
            finally:
                stop_container(server.process)
            checks["it drains on SIGTERM"] = '"event": "stopped"' in server.stderr
        checks["the health check then fails"] = subprocess.run(health_check, capture_output=True).returncode != 0
        return faults_in(pull) + [f"untrue: {claim}" for claim, holds in checks.items() if not holds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, help="keep debootstrap's result here, to use it again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="skipjack-image-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        buildah = Buildah(folder)
        build(buildah, arguments.root or folder / "debian")
        print(buildah("images", "--format={{.Name}} {{.Size}}"), flush=True)
        faults = review_with_image(buildah)
    print(f"{len(faults)} faults", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
