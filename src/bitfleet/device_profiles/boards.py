"""Running the probe here, over ssh or over adb. Each yields the probe's output, line by line."""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from queue import Empty, Queue

from bitfleet.device_profiles.cross_build import DESCRIBE_SYSTEM, build_probe, target_for
from bitfleet.device_profiles.probe_plan import ProbePlan, encode_plan
from bitfleet.errors import BitfleetError, quoted

SILENCE_LIMIT_SECONDS = 120
ANDROID_FOLDER = "/data/local/tmp"

Say = Callable[[str], None]

# On one line, so that any login shell passes it on. `test -x` fails on a noexec mount.
_RECEIVE_RUN_AND_REMOVE = (
    'for base in "${TMPDIR:-/tmp}" "$HOME" .; do '
    'folder=$(mktemp -d "$base/bitfleet-probe.XXXXXX") || continue; '
    'touch "$folder/probe" && chmod 700 "$folder/probe" && test -x "$folder/probe" && break; '
    'rm -rf "$folder"; folder=; done; '
    'test -n "$folder" || { echo no folder in which a program may run >&2; exit 1; }; '
    'remove() { rm -rf "$folder"; }; trap remove EXIT; trap exit HUP INT TERM PIPE; '
    'cat > "$folder/probe" && "$folder/probe" "$1"'
)


def probe_here(plan: ProbePlan, milliseconds: int) -> Iterator[str]:
    # A process of its own can be pinned to a core, and stopped by Ctrl-C at once.
    command = [sys.executable, "-P", "-m", "bitfleet.device_profiles.probe_here", str(milliseconds)]
    return _output_lines(command, "the probe", " ".join(map(str, encode_plan(plan))).encode())


def probe_over_ssh(
    host: str, plan: ProbePlan, milliseconds: int, say: Say, config: Path | None = None
) -> Iterator[str]:
    """`host` is whatever ssh takes, or ``host:port``. Keys and host checks are left to ssh."""
    if not re.fullmatch(r"[\w\[][\w.@:%/\[\]+-]*", host):
        raise BitfleetError(f"{quoted(host)} is not a host; one looks like pi@board.local or pi@board:2222")
    destination = f"ssh://{host}" if re.fullmatch(r"[^:/]+:\d+", host) else host
    ssh = [_program("ssh", "OpenSSH's client"), "-T", *(["-F", str(config)] if config else [])]
    for option in ("ConnectTimeout=20", "ServerAliveInterval=5", "ServerAliveCountMax=4"):
        ssh += ["-o", option]

    def run(script: str, *arguments: str, stdin: bytes = b"") -> Iterator[str]:
        remote_command = shlex.join(["sh", "-c", script, "sh", *arguments])
        return _output_lines([*ssh, "--", destination, remote_command], f"ssh to {host}", stdin)

    program = _build_for(run(DESCRIBE_SYSTEM), plan, say)
    yield from run(_RECEIVE_RUN_AND_REMOVE, str(milliseconds), stdin=program)


def probe_over_adb(serial: str | None, plan: ProbePlan, milliseconds: int, say: Say) -> Iterator[str]:
    """Without a `serial`, adb picks the only device that is attached."""
    adb = [_program("adb", "Android's platform tools"), *(["-s", serial] if serial else [])]
    label = f"adb to {serial or 'the device'}"
    program = _build_for(_output_lines([*adb, "shell", DESCRIBE_SYSTEM], label), plan, say)
    remote_path = f"{ANDROID_FOLDER}/bitfleet-probe.{uuid.uuid4().hex[:12]}"
    probe = shlex.quote(remote_path)
    remove = f"rm -f {probe}"
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe").write_bytes(program)
            list(_output_lines([*adb, "push", str(Path(folder, "probe")), remote_path], label))
        # The trap cleans up even if the cable is pulled.
        script = f"trap {shlex.quote(remove)} EXIT; trap exit HUP INT TERM PIPE; chmod 700 {probe} && {probe}"
        yield from _output_lines([*adb, "shell", f"{script} {milliseconds}"], label)
    finally:
        with contextlib.suppress(BitfleetError):
            list(_output_lines([*adb, "shell", remove], label, silence_limit=10))


def _program(name: str, package: str) -> str:
    if path := shutil.which(name):
        return path
    raise BitfleetError(f"{name} is not on the PATH; install {package}")


def _build_for(description: Iterator[str], plan: ProbePlan, say: Say) -> bytes:
    target = target_for("\n".join(description))
    say(f"Building the probe for {target.triple}. The first build for a target takes a minute or two.")
    return build_probe(target, plan)


def _output_lines(
    command: list[str], label: str, stdin: bytes = b"", silence_limit: float | None = None
) -> Iterator[str]:
    """The command's output as it comes. Failing, or falling silent, is an error."""
    silence_limit = silence_limit or SILENCE_LIMIT_SECONDS
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        source.write(stdin)
        source.seek(0)
        process = subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, stderr=errors)
        lines: Queue[bytes | None] = Queue()
        threading.Thread(target=_forward_lines, args=(process, lines), daemon=True).start()
        try:
            while (line := lines.get(timeout=silence_limit)) is not None:
                yield line.decode(errors="replace").rstrip()
            status = process.wait(silence_limit)
        except (Empty, subprocess.TimeoutExpired):
            raise BitfleetError(f"{label} gave no answer for {silence_limit:g} s") from None
        finally:
            process.kill()
            process.wait()
        if status:
            errors.seek(0)
            raise BitfleetError(f"{label} failed: {_last_words(errors.read()) or _exit_text(status)}")


def _forward_lines(process: "subprocess.Popen[bytes]", lines: "Queue[bytes | None]") -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            lines.put(line)
    lines.put(None)


def _last_words(errors: bytes) -> str:
    text = " ".join(errors.decode(errors="replace").strip().splitlines()[-3:])
    return "".join(filter(str.isprintable, text))[-400:]


def _exit_text(status: int) -> str:
    return "the connection was lost" if status == 255 else f"it ended with status {status}"
