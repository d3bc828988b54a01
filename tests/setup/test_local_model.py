import os
import pty
import shutil
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts/local-model"


def prepare(folder: Path, stdin: int) -> subprocess.CompletedProcess[str]:
    """Run with nothing on PATH that could download anything."""
    for tool in ("bash", "dirname"):
        (folder / tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(folder), "AVAL_MODEL_DIR": str(folder / "cache")}
    return subprocess.run([SCRIPT, "prepare"], env=environment, stdin=stdin, capture_output=True, text=True)


def test_without_llama_cpp_or_micromamba_it_says_what_to_install(tmp_path: Path) -> None:
    done = prepare(tmp_path, subprocess.DEVNULL)
    assert done.returncode == 1
    assert "brew install llama.cpp" in done.stderr


def test_on_a_terminal_nothing_is_downloaded_without_a_yes(tmp_path: Path) -> None:
    (tmp_path / "llama-server").touch(0o755)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    done = prepare(tmp_path, terminal)
    os.close(keyboard)
    os.close(terminal)
    assert "6 GB" in done.stdout
    assert "Nothing was downloaded" in done.stderr
    assert not (tmp_path / "cache").exists()
