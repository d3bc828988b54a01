"""An Android device, through the `adb` program of the machine where Aval runs.

No word of the model's is an option or a path to `adb`: a command is quoted into one argument for the device's shell.
"""

import asyncio
import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from runners.config.settings import AndroidDevice
from runners.errors import Problem
from runners.remote.client import OUTPUT_CAP
from runners.remote.result import Result
from runners.toolsets.capabilities.capability import Action, Output, Picture, file_of
from runners.workspace.checkout import Workspace

FOLDER = "/data/local/tmp/aval-work"
APK = f"{FOLDER}/aval.apk"
PACKAGES = "/data/local/tmp/aval-packages"
"""The apps that were there when the lease began. It is on the device, so that the next lease can tidy after a crash."""
TIDY = f"""
if grep -qsx package:android {PACKAGES}; then
    for app in $(pm list packages -3 | grep -vxFf {PACKAGES}); do pm uninstall "${{app#package:}}"; done
fi
rm -rf {PACKAGES} {FOLDER}
logcat -c
"""
PREPARE = f"{TIDY}\npm list packages > {PACKAGES} || rm {PACKAGES}\nmkdir -p {FOLDER}"
CONNECT_SECONDS = 20
MAX_SCREEN_BYTES = 30_000_000
# adb leaves a server running, which must not inherit Aval's secrets.
PASSED_ON = ("PATH", "HOME", "TMPDIR", "ADB_", "ANDROID_")

ACTIONS = {
    "shell": Action("run a command on the device", text="the command"),
    "install": Action("install an app", target="the APK's path in your workspace"),
    "screenshot": Action("see the screen"),
    "logcat": Action("read the end of the log"),
}


@dataclass
class Android:
    serial: str
    workspace: Workspace
    seconds: float
    advice = (
        "Use its shell for `am start`, `input tap X Y` and `uiautomator dump`. It cannot reach your localhost. "
        "Keep files in the folder where it starts: that and the apps you add are removed when the lease ends."
    )
    actions = ACTIONS

    async def act(self, action: str, target: str, text: str) -> Result | Picture:
        match action:
            case "install":
                return await self._install(await file_of(self.workspace, target))
            case "screenshot":
                shot = await self.shell("screencap -p 2>/dev/null", cap=MAX_SCREEN_BYTES)
                return Picture(shot.output) if shot.ok else shot
            case "logcat":
                return await self.shell("logcat -d -t 300")
        return await self.shell(text)

    async def shell(self, command: str, cap: int = OUTPUT_CAP) -> Result:
        """When adb goes away, the device hangs up on the shell, which then takes its children with it."""
        script = f"cd {FOLDER}; export TMPDIR=$PWD; trap 'kill -9 0' HUP; sh -c {shlex.quote(command)} & wait $!"
        return await _adb("-s", self.serial, "shell", script, seconds=self.seconds, cap=cap)

    async def _install(self, content: bytes) -> Result:
        with tempfile.NamedTemporaryFile(prefix="aval-", suffix=".apk") as file:
            await asyncio.to_thread(file.write, content)
            file.flush()
            pushed = await _adb("-s", self.serial, "push", file.name, APK, seconds=self.seconds)
        return await self.shell(f"trap 'rm {APK}' EXIT; pm install -r -t {APK}") if pushed.ok else pushed


@asynccontextmanager
async def attached(name: str, device: AndroidDevice, workspace: Workspace, seconds: float) -> AsyncIterator[Android]:
    if not shutil.which("adb"):
        raise Problem("`adb` is not installed where Aval runs.", "An admin can run `apt install adb` there.")
    if ":" in device.serial:
        await _adb("connect", device.serial, seconds=CONNECT_SECONDS)
    prepared = await _adb("-s", device.serial, "shell", PREPARE, seconds=CONNECT_SECONDS)
    if not prepared.ok:
        raise Problem(
            f"The device `{name}` does not answer: {prepared.text.strip()[-300:] or 'adb timed out'}.",
            "An admin can check it with `adb devices`.",
        )
    try:
        yield Android(device.serial, workspace, seconds)
    finally:
        await _adb("-s", device.serial, "shell", TIDY, seconds=CONNECT_SECONDS)


async def _adb(*arguments: str, seconds: float, cap: int = OUTPUT_CAP) -> Result:
    process = await asyncio.create_subprocess_exec(
        "adb",
        *arguments,
        env={name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    assert process.stdout
    output = Output(cap)
    try:
        async with asyncio.timeout(seconds):
            await output.drain(process.stdout)
            return output.result(await process.wait())
    except TimeoutError:
        return output.result(137, "deadline")
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
