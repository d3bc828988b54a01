"""A Windows host over SSH. The model's commands travel as files, so no shell on the way ever parses them."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

import asyncssh

from runners.config.settings import Login, Server, WindowsHost
from runners.errors import Problem
from runners.remote import ssh
from runners.remote.result import Result
from runners.toolsets.capabilities.capability import MAX_FILE_BYTES, Action, Gone, Output, file_of, too_large
from runners.workspace.checkout import Workspace

ROOT = "aval-work"
TIDY_SECONDS = 20
SCRIPTS = {
    "run": """
$ProgressPreference = 'SilentlyContinue'
[Console]::OutputEncoding = New-Object Text.UTF8Encoding $false
Set-Content -LiteralPath "$PSScriptRoot/pid" $PID
$env:TEMP = $env:TMP = Join-Path $PSScriptRoot temp
Set-Location -LiteralPath "$PSScriptRoot/files"
try { & "$PSScriptRoot/command.ps1" | Out-String -Stream -Width 200 } catch { $_ | Out-String; exit 1 }
exit $LASTEXITCODE
""",
    "stop": """
Remove-Item -LiteralPath "$PSScriptRoot/command.ps1"  # in case it has yet to start
$running = Get-Content -LiteralPath "$PSScriptRoot/pid"
if (-not $running) { exit }
if ($env:OS -eq 'Windows_NT') { taskkill /T /F /PID $running } else { (Get-Process -Id $running).Kill($true) }
""",
}

ACTIONS = {
    "powershell": Action("run a script", text="the script"),
    "send": Action("copy a file there", target="its path in your workspace"),
    "fetch": Action("copy a file back", target="its path there", text="the path to write in your workspace"),
}


@dataclass
class Windows:
    connection: asyncssh.SSHClientConnection
    sftp: asyncssh.SFTPClient
    shell: str
    workspace: Workspace
    seconds: float
    folder: str = field(default_factory=lambda: f"{ROOT}/{secrets.token_hex(4)}")
    advice = "Scripts start in an empty folder of your own, where sent files arrive. Send a zip for many files."
    actions = ACTIONS

    async def prepare(self) -> None:
        await self.sftp.rmtree(ROOT, ignore_errors=True)  # what a crash left behind
        await self.sftp.makedirs(f"{self.folder}/files")
        await self.sftp.mkdir(f"{self.folder}/temp")
        for name, script in SCRIPTS.items():
            await self._put_script(name, script)

    async def tidy(self) -> None:
        with contextlib.suppress(OSError, asyncssh.Error):
            await asyncio.wait_for(self.sftp.rmtree(self.folder, ignore_errors=True), TIDY_SECONDS)

    async def act(self, action: str, target: str, text: str) -> str | Result:
        try:
            if action == "powershell":
                return await self._powershell(text)
            async with asyncio.timeout(self.seconds):
                return await (self._send(target) if action == "send" else self._fetch(target, text))
        except TimeoutError:
            raise Problem(f"A copy took more than {self.seconds:g} seconds.", "Try again, or send less.") from None
        except (OSError, asyncssh.Error) as error:
            if isinstance(error, asyncssh.SFTPError) and not self.connection.is_closed():
                raise Problem(f"The Windows host answered: {error.reason}.", "Check the path.") from error
            raise Gone(f"The connection to the Windows host was lost: {error}.", "Request it again.") from error

    async def _powershell(self, script: str) -> Result:
        async with asyncio.timeout(self.seconds):
            await self._put("pid", b"")  # the last one's number may be another process's by now
            await self._put_script("command", script)
        output = Output()
        try:
            return await asyncio.wait_for(self._run("run", output), self.seconds)
        except TimeoutError:
            await self._stop()
            return output.result(137, "deadline")
        except asyncio.CancelledError:
            await self._stop()
            raise

    async def _run(self, name: str, output: Output) -> Result:
        command = f"{self.shell} -NoProfile -NonInteractive -ExecutionPolicy Bypass -File {self.folder}/{name}.ps1"
        process: asyncssh.SSHClientProcess[bytes]
        process = await self.connection.create_process(command, stderr=asyncssh.STDOUT, encoding=None)
        with contextlib.closing(process):
            process.stdin.write_eof()
            await output.drain(process.stdout)
            await process.wait_closed()
        if process.returncode is None:
            raise asyncssh.ConnectionLost("the script may or may not have finished")
        return output.result(process.returncode)

    async def _stop(self) -> None:
        with contextlib.suppress(OSError, asyncssh.Error):
            await asyncio.wait_for(self._run("stop", Output()), TIDY_SECONDS)

    async def _put_script(self, name: str, script: str) -> None:
        # Without the byte order mark, Windows PowerShell reads a script in the local code page.
        await self._put(f"{name}.ps1", script.encode("utf-8-sig", errors="replace"))

    async def _put(self, path: str, content: bytes) -> None:
        async with self.sftp.open(f"{self.folder}/{path}", "wb") as file:
            await file.write(content)

    async def _send(self, path: str) -> str:
        content = await file_of(self.workspace, path)
        name = PureWindowsPath(path).name
        await self._put(f"files/{name}", content)
        return f"Sent {name} ({len(content):,} bytes)."

    async def _fetch(self, source: str, destination: str) -> str:
        path = PureWindowsPath(source)
        if path.anchor or ".." in path.parts:
            raise Problem("Only files under your own folder there can be fetched.", "Copy it there with powershell.")
        async with self.sftp.open(f"{self.folder}/files/{path.as_posix()}", "rb") as file:
            size = (await file.stat()).size or 0
            if size > MAX_FILE_BYTES:
                raise too_large(source)
            content: bytes = await file.read(size) if size else b""
        written = await self.workspace.write(destination, content)
        if not written.ok:
            raise Problem(f"{destination!r} could not be written: {written.text.strip()[-300:]}")
        return f"Wrote {destination} ({len(content):,} bytes)."


@asynccontextmanager
async def attached(name: str, host: WindowsHost, workspace: Workspace, seconds: float) -> AsyncIterator[Windows]:
    server = Server(**host.model_dump(include=set(Login.model_fields)))
    async with await ssh.log_in(name, server, host.key_file) as connection:
        try:
            async with asyncio.timeout(seconds + TIDY_SECONDS):
                windows = Windows(connection, await connection.start_sftp_client(), host.shell, workspace, seconds)
                await windows.prepare()
        except (OSError, asyncssh.Error) as error:
            raise Problem(
                f"No folder could be made on `{name}`: {str(error) or 'it timed out'}.",
                f"An admin can check that its SSH server offers SFTP, and that `{host.user}` may write to its home.",
            ) from error
        try:
            yield windows
        finally:
            await windows.tidy()
