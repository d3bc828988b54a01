"""Real git repositories to stand as origins."""

import os
import subprocess
import tempfile
from pathlib import Path

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Colleague" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "colleague@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def new_key(path, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-C", "", "-f", path], check=True)
    return path


def submodule(path, address, commit):
    """Its files, for `Repo.commit`."""
    return {".gitmodules": f'[submodule "it"]\npath = {path}\nurl = {address}\n', path: ("160000", commit)}


class Repo:
    def __init__(self, path, files=None, branch="main", hash_name="sha1"):
        self.path, self.branch = Path(path), branch
        self.path.mkdir(parents=True)
        self.git("init", "--bare", f"--initial-branch={branch}", f"--object-format={hash_name}")
        if files:
            self.commit(files, "Begin")

    def git(self, *arguments, stdin=None, env=None):
        command = ["git", f"--git-dir={self.path}", *arguments]
        return subprocess.run(
            command, input=stdin, env=ENVIRONMENT | (env or {}), capture_output=True, check=True
        ).stdout

    def text(self, *arguments, **options):
        return self.git(*arguments, **options).decode().strip()

    def commit(self, files, message="A colleague's change", branch=None, rewrite=False):
        """Each file is its content, a pair of mode and content, or None to delete it."""
        branch = branch or self.branch
        tip = self.branches().get(branch)
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", tip or "--empty", env=env)
            lines = b"".join(os.fsencode(f"{self._entry(file)}\t{path}\0") for path, file in files.items())
            self.git("update-index", "-z", "--index-info", stdin=lines, env=env)
            tree = self.text("write-tree", env=env)
        commit = self.text("commit-tree", tree, *(["-p", tip] if tip and not rewrite else []), "-m", message)
        self.git("update-ref", f"refs/heads/{branch}", commit)
        return commit

    def _entry(self, file):
        if file is None:
            return f"0 {'0' * 40}"
        mode, content = file if isinstance(file, tuple) else ("100644", file)
        if mode == "160000":
            return f"{mode} {content}"
        data = content.encode() if isinstance(content, str) else content
        return f"{mode} {self.text('hash-object', '-w', '--stdin', stdin=data)}"

    def branches(self):
        listing = os.fsdecode(self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads"))
        return dict(line.split() for line in listing.splitlines())

    def hook(self, name, script):
        (self.path / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.path / "hooks" / name).chmod(0o755)

    def aval_branches(self):
        return [name for name in self.branches() if name.startswith("aval/")]

    def aval_branch(self):
        [name] = self.aval_branches()
        return name

    def read(self, ref, path):
        return self.git("cat-file", "blob", f"{ref}:{path}")

    def listing(self, ref):
        """Mode and object id, by path."""
        rows = (line.partition("\t") for line in os.fsdecode(self.git("ls-tree", "-rz", ref)).split("\0")[:-1])
        return {path: tuple(about.split()[::2]) for about, _, path in rows}

    def objects(self):
        return self.text("cat-file", "--batch-all-objects", "--batch-check")
