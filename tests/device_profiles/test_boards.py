"""ssh against a real sshd on loopback, and adb against a stand-in whose device is this machine."""

import getpass
import importlib.util
import os
import platform
import shutil
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from typer.testing import CliRunner

from bitfleet.cli.app import app
from bitfleet.device_profiles import boards, load_profile
from bitfleet.device_profiles.cross_build import target_for
from bitfleet.device_profiles.probe_log import parse_log
from bitfleet.device_profiles.probe_plan import BUNDLED_SPACES, Case, probed_memory
from bitfleet.errors import BitfleetError
from bitfleet.runtime import METHODS

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
SHORT_PLAN = [Case(BUNDLED_SPACES[1].smallest(), method, True, method == "ebar") for method in METHODS]
OLDER_PROFILE = "# an older profile\n"

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="this machine plays the board, so it must run Linux"),
    pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="ziglang is not installed"),
]

ADB_STAND_IN = """#!/bin/sh
# Device A1 is an AArch64 one, played by qemu. Its /data/local/tmp is $DEVICE/tmp.
if [ "$1" = -s ]; then
    [ "$2" = A1 ] || { echo "adb: device '$2' not found" >&2; exit 1; }
    shift 2
fi
[ -e "$DEVICE/unplugged" ] && { echo "adb: no devices/emulators found" >&2; exit 1; }
on_device() { printf %s "$1" | sed "s|/data/local/tmp|$DEVICE/tmp|g"; }
case $1 in
push) install "$2" "$DEVICE/program"
      printf '#!/bin/sh\\nexec qemu-aarch64 "$DEVICE/program" "$@"\\n' > "$(on_device "$3")" ;;
shell) [ -e "$DEVICE/hung" ] && exec sleep 30
       sh -c "uname() { [ \\$1 = -s ] && echo Linux || echo aarch64; }; $(on_device "$2")" |
           sed 's/$/\\r/' | head -n "${LINES_BEFORE_DROPPING_OUT:-100000}" ;;
esac
"""


def run_profile(tmp_path, *arguments):
    out = tmp_path / "board.yaml"
    out.write_text(OLDER_PROFILE)
    return CliRunner().invoke(app, ["profile", "--out", str(out), "--overwrite", *map(str, arguments)]), out


def assert_refused(tmp_path, message, *arguments):
    result, out = run_profile(tmp_path, *arguments)
    assert isinstance(result.exception, BitfleetError)
    assert message in str(result.exception)
    assert out.read_text() == OLDER_PROFILE


def wait_until(condition):
    deadline = time.monotonic() + 150  # generous, as a benchmark may hold the machine
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def sshd(tmp_path):
    if not SSHD:
        pytest.skip("sshd is not installed")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # sshd insists on it when run as root
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    remote_tmp = tmp_path / "board's tmp"
    remote_tmp.mkdir()
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host_key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {tmp_path}/user_key.pub\nAuthenticationMethods publickey\nUsePAM no\n"
        f'SetEnv "TMPDIR={remote_tmp}"\n'
    )
    (tmp_path / "known_hosts").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host_key.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"IdentityFile {tmp_path}/user_key\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
        f"UserKnownHostsFile {tmp_path}/known_hosts\nGlobalKnownHostsFile /dev/null\n"
    )
    log = tmp_path / "sshd.log"
    server = subprocess.Popen([SSHD, "-D", "-f", tmp_path / "sshd_config", "-E", log])
    host, config = f"{getpass.getuser()}@127.0.0.1:{port}", tmp_path / "ssh_config"
    try:
        wait_until(lambda: server.poll() is not None or (log.exists() and "listening" in log.read_text()))
        assert server.poll() is None, log.read_text()
        options = ["--ssh", host, "--ssh-config", config]
        yield SimpleNamespace(server=server, host=host, config=config, options=options, remote_tmp=remote_tmp)
    finally:
        server.terminate()
        server.wait()


@pytest.mark.slow
def test_ssh_writes_a_profile_and_leaves_nothing_behind(sshd, tmp_path):
    result, out = run_profile(tmp_path, *sshd.options, "--seconds", 3)
    assert result.exit_code == 0, result.exception
    profile = load_profile(out)
    assert profile.latency_origin == "measured"
    assert profile.measurement.checked_subnets >= 50
    assert profile.cpu.cores == len(psutil.Process().cpu_affinity())
    assert profile.ram_bytes <= psutil.virtual_memory().total
    assert platform.machine() in result.output
    assert not list(sshd.remote_tmp.iterdir())


@pytest.mark.slow
def test_ssh_dropping_out_is_an_error_and_the_board_cleans_up(sshd):
    lines = boards.probe_over_ssh(sshd.host, SHORT_PLAN, 60_000, print, sshd.config)
    next(lines)
    assert list(sshd.remote_tmp.iterdir())
    for process in psutil.Process(sshd.server.pid).children(recursive=True):
        if process.name().startswith("sshd"):
            process.kill()
    with pytest.raises(BitfleetError, match=r"ssh to .* failed"):
        list(lines)
    wait_until(lambda: not list(sshd.remote_tmp.iterdir()))


@pytest.mark.slow
def test_ssh_keeps_its_host_check_and_names_a_missing_board(sshd, tmp_path):
    (tmp_path / "known_hosts").write_text("")
    assert_refused(tmp_path, "Host key verification failed", *sshd.options)
    sshd.server.terminate()
    sshd.server.wait()
    assert_refused(tmp_path, "Connection refused", *sshd.options)


@pytest.mark.parametrize("host", ["-V", "board; true", "$(true)", "a b", ""])
def test_what_is_not_a_host_never_reaches_ssh(host, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_refused(tmp_path, "is not a host", f"--ssh={host}")


def test_a_missing_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_refused(tmp_path, "adb is not on the PATH", "--adb")


@pytest.fixture
def android(tmp_path, monkeypatch):
    device = tmp_path / "device"
    (device / "tmp").mkdir(parents=True)
    (device / "adb").write_text(ADB_STAND_IN)
    (device / "adb").chmod(0o755)
    monkeypatch.setenv("DEVICE", str(device))
    monkeypatch.setenv("PATH", f"{device}{os.pathsep}{os.environ['PATH']}")
    return device


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="qemu-aarch64 is not installed")
def test_adb_runs_an_arm_build_whose_memory_is_as_predicted(android, monkeypatch):
    log = parse_log(boards.probe_over_adb("A1", SHORT_PLAN, 1, print), "output")
    assert [timing.case for timing in log.timings] == SHORT_PLAN
    for timing in log.timings:
        assert timing.ram_bytes == probed_memory(*timing.case[:2], log.kernels).total_bytes
    assert not list((android / "tmp").iterdir())

    monkeypatch.setenv("LINES_BEFORE_DROPPING_OUT", "2")
    with pytest.raises(BitfleetError, match="dropped out"):
        parse_log(boards.probe_over_adb("A1", SHORT_PLAN[:1], 1, print), "output")
    assert not list((android / "tmp").iterdir())


def test_adb_names_a_device_that_is_missing_or_silent(android, tmp_path, monkeypatch):
    assert_refused(tmp_path, "adb to B2 failed: adb: device 'B2' not found", "--adb", "B2")
    (android / "unplugged").touch()
    assert_refused(tmp_path, "no devices/emulators found", "--adb")
    (android / "unplugged").rename(android / "hung")
    monkeypatch.setattr(boards, "SILENCE_LIMIT_SECONDS", 0.2)
    assert_refused(tmp_path, "gave no answer for 0.2 s", "--adb")


@pytest.mark.parametrize(
    ("description", "triple"),
    [
        ("Welcome!\nbitfleet-system Linux aarch64 64", "aarch64-linux-musl"),
        ("bitfleet-system Linux aarch64", "aarch64-linux-musl"),
        ("bitfleet-system Linux aarch64 32", "arm-linux-musleabihf"),
        ("bitfleet-system Linux armv7l 32", "arm-linux-musleabihf"),
    ],
)
def test_the_target_follows_the_boards_programs_not_its_kernel(description, triple):
    assert target_for(description).triple == triple


def test_other_systems_are_told_what_to_do():
    with pytest.raises(BitfleetError, match=r"'Darwin arm64'.*Install bitfleet there"):
        target_for("bitfleet-system Darwin arm64 64")
