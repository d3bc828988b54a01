"""The `docker` command, which builds with the user's own context, credentials and progress display."""

import shutil
import subprocess

from runners.errors import Problem


def require_engine() -> None:
    """Raise a Problem that says what to install or start, unless a Docker engine answers."""
    if not shutil.which("docker"):
        raise Problem(
            "Docker is not installed.",
            "Install it (https://docs.docker.com/get-started/get-docker/, or `apt install docker.io`) and try again.",
        )
    failure = failure_of("version", timeout=30)
    if failure:
        raise Problem(
            f"No Docker engine answers: {failure}",
            "Start Docker (`sudo systemctl start docker`, or Docker Desktop) and check that `docker ps` works for you.",
        )


def failure_of(*arguments: str, timeout: float) -> str | None:
    """Run a docker command quietly. Return the last line of its complaint, or None when it succeeded."""
    try:
        done = subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return f"no answer in {timeout:.0f} seconds."
    if done.returncode == 0:
        return None
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}."


def label(image: str, key: str) -> str | None:
    """The image's label, empty if it has no such label, or None if there is no such image."""
    template = '{{with .Config.Labels}}{{index . "' + key + '"}}{{end}}'
    done = subprocess.run(["docker", "image", "inspect", "--format", template, image], capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def exists(image: str) -> bool:
    return failure_of("image", "inspect", image, timeout=30) is None


def architecture() -> str:
    """The engine's processor as `uname -m` names it. It need not be this machine's."""
    return subprocess.check_output(["docker", "info", "--format", "{{.Architecture}}"], text=True).strip()
