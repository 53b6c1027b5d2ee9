import random
import shutil
import subprocess
import sys
import zlib

import psutil
import pytest
from typer.testing import CliRunner

from bitfleet.cli.app import app
from bitfleet.device_profiles import Budget, estimate_cost, load_profile
from bitfleet.device_profiles.cross_build import PROBE, portable_probe_files
from bitfleet.device_profiles.latency import frame_ms, predict_latency, unit_times_ms
from bitfleet.device_profiles.probe_log import parse_log, read_log_file
from bitfleet.device_profiles.probe_plan import Case, make_plan, probed_memory
from bitfleet.device_profiles.profile import Costs, Rates
from bitfleet.device_profiles.profiler import profile_from_log
from bitfleet.device_profiles.system_facts import read_facts
from bitfleet.device_profiles.work import FLASH_BYTE, Plan, learns_by_gradient
from bitfleet.errors import BitfleetError
from bitfleet.method_reference import Passes
from bitfleet.runtime import flash_bytes, library

PLAN = make_plan()
STM32 = load_profile("stm32h747").model_copy(update={"flash_bandwidth": None})  # as the probe sees it
needs_gcc_on_linux = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc and Linux"
)


def record(*fields):
    text = " ".join(map(str, fields))
    return f"bitfleet-probe {text} *{zlib.crc32(text.encode()):08x}"


def log_of(profile, plan=PLAN, noise=0.0, checks_slower_by=1.0):
    """What the probe would print on a device that is exactly as `profile` says."""
    rng = random.Random(0)
    lines = [record("begin", 2, profile.kernels, 200_000)]
    for index, case in enumerate(plan):
        memory = probed_memory(case.architecture, case.method, profile.kernels)
        learns = learns_by_gradient(case.method)
        passes = Passes(*(rng.randint(1, 9) for _ in Passes._fields)) if learns else Passes()
        lines.append(
            record(
                "case",
                index,
                memory.total_bytes,
                memory.trained_blocks,
                memory.table_pixels,
                1,
                *passes,
                *case.encode(),
            )
        )
        time = frame_ms(
            predict_latency(case.architecture, profile, case.method, Plan.of(memory, profile.kernels)), passes
        )
        time *= checks_slower_by if case.is_check else 1
        for _ in range(5):
            interruption = 3 if rng.random() < noise else 1
            lines.append(record("time", index, round(1e6 * time * interruption * rng.gauss(1, noise / 5))))
    return [*lines, record("copy", 10**6, 10**7), record("end")]


@pytest.fixture(scope="module")
def clean_log():
    return log_of(STM32)


def fitted(lines, like=None):
    return profile_from_log(parse_log(lines, "log"), "board", "in a test", like).profile


def test_checked_subnets_are_distinct_and_never_fitted_on():
    checked = [case.architecture for case in PLAN if case.is_check]
    assert len(set(checked)) == len(checked)
    assert not set(checked) & {case.architecture for case in PLAN if not case.is_check}
    assert all(Case.decode(case.encode()) == case for case in PLAN)


def test_the_fit_recovers_every_unit_time(clean_log):
    profile = fitted(clean_log)
    assert unit_times_ms(profile) == pytest.approx(unit_times_ms(STM32), rel=1e-3, abs=1e-10)
    assert set(unit_times_ms(profile)) == {*Rates.model_fields, *Costs.model_fields, FLASH_BYTE}
    assert profile.bandwidth == 1e8


def test_a_microcontrollers_workspace_holds_enough_networks_for_a_profile():
    def bytes_needed(architecture, method, *_):
        return flash_bytes(architecture) + probed_memory(architecture, method, "scalar", 1).total_bytes + 8192

    profile = fitted(log_of(STM32, [case for case in PLAN if bytes_needed(*case) <= 200 * 1024]))
    assert profile.latency_origin == "measured"
    assert profile.measurement.checked_subnets >= 12


def test_interruptions_do_not_bend_the_fit():
    profile = fitted(log_of(STM32, noise=0.15))
    for case in PLAN[:20]:  # units that come together may trade time, so the sums are compared
        found, true = (estimate_cost(case.architecture, each, budget=Budget()) for each in (profile, STM32))
        assert found.latency_ms == pytest.approx(true.latency_ms, rel=0.05)
    assert profile.measurement.within_10_percent >= 0.9
    assert profile.measurement.spread > 0.02


def test_the_check_can_fail_and_does_not_move_the_fit(clean_log):
    profile = fitted(log_of(STM32, checks_slower_by=1.25))
    assert profile.rates == fitted(clean_log).rates
    assert (profile.measurement.within_10_percent, profile.measurement.median_error) == (0, 0.2)


def test_what_the_probe_cannot_see_is_not_called_measured(clean_log):
    alone, like_stm32 = fitted(clean_log), fitted(clean_log, like=STM32)
    assert (alone.ram_bytes, alone.provenance_of("ram").origin) == (200_000, "estimated")
    assert (like_stm32.ram_bytes, like_stm32.provenance_of("ram").origin) == (1024**2, "published")
    assert (like_stm32.budget, like_stm32.power_origin) == (STM32.budget, "estimated")
    without_gradients = [case for case in PLAN if not learns_by_gradient(case.method)]
    assert fitted(log_of(STM32, without_gradients)).latency_origin == "estimated"


@pytest.mark.parametrize(
    "capture",
    [
        lambda lines: "\r\n".join(lines).encode("utf-8-sig"),
        lambda lines: "\r\n".join(lines).encode("utf-16"),
        lambda lines: "\r".join(lines).encode(),
        lambda lines: "".join(f"\x1b[0;32m12:00:01.5 -> {line}\x1b[0m\n" for line in lines).encode(),
        lambda lines: b"\xff\x00boot\n" + "\n".join([*lines[:99], "reset", *lines, *lines[:50]]).encode(),
        lambda lines: "\n".join([*lines[:2], lines[2].replace(" 0 ", " 0 9"), *lines[3:]]).encode(),
    ],
    ids=["windows", "powershell", "carriage returns", "time stamps", "resets", "a damaged digit"],
)
def test_a_serial_capture_gives_the_clean_logs_timings(capture, clean_log, tmp_path):
    (tmp_path / "serial.log").write_bytes(capture(clean_log))
    timings, expected = read_log_file(tmp_path / "serial.log").timings, parse_log(clean_log, "log").timings
    assert [(t.case, t.median_ms, max(t.samples_ms)) for t in timings] == [
        (t.case, t.median_ms, t.median_ms) for t in expected
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[1:], "no 'bitfleet-probe begin' line"),
        (lambda lines: lines[:-1], "stops before the probe's last line"),
        (lambda lines: [*lines[:60], lines[-1]], "too few for a profile"),
        (lambda lines: [record("begin", 1), *lines[1:]], "another version"),
        (lambda lines: [lines[0], record("error", "the clock stands")], "reports that the clock stands"),
        (lambda lines: [lines[0], record("case", 1, 2, 3), *lines[1:]], "no bitfleet probe prints"),
    ],
)
def test_a_bad_log_is_named_and_leaves_the_older_profile(change, message, clean_log, tmp_path):
    log, out = tmp_path / "serial.log", tmp_path / "board.yaml"
    log.write_text("\n".join(change(clean_log)))
    out.write_text("older")
    result = CliRunner().invoke(app, ["profile", "--serial-log", str(log), "--out", str(out), "--overwrite"])
    assert isinstance(result.exception, BitfleetError) and message in str(result.exception)
    assert out.read_text() == "older"


def test_only_a_profile_as_it_was_measured_is_replaced_unasked(clean_log, tmp_path):
    log, out = tmp_path / "serial.log", tmp_path / "board.yaml"
    log.write_text("\n".join(clean_log))
    command = ["profile", "--serial-log", str(log), "--like", "esp32-s3", "--out", str(out)]
    assert [CliRunner().invoke(app, command).exit_code for _ in range(2)] == [0, 0]
    assert load_profile(out).flash_bandwidth == load_profile("esp32-s3").flash_bandwidth
    edited = out.read_text() + "# rev B, at 3.3 V\n"
    out.write_text(edited)
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)
    assert out.read_text() == edited


def test_profiling_this_machine_gives_a_usable_profile(tmp_path):
    result = CliRunner().invoke(app, ["profile", "--seconds", "0.1", "--out", str(tmp_path / "here.yaml")])
    assert result.exit_code == 0, result.exception
    profile = load_profile(tmp_path / "here.yaml")
    assert (profile.name, profile.latency_origin) == ("here", "measured")
    assert 0 < profile.ram_bytes <= psutil.virtual_memory().total
    assert profile.measurement.checked_subnets == 62
    row = next(row for row in result.output.splitlines() if row.startswith("prior-norm"))
    assert row.strip().endswith("62 of 62")  # the column of exact memory


def compile_and_run(folder, main, *arguments):
    (folder / "main.c").write_text(main)
    command = [
        "gcc",
        "-std=c11",
        "-Wall",
        "-Wextra",
        "-Werror",
        *(f"-I{each}" for each in (*library.INCLUDE_FOLDERS, PROBE)),
    ]
    subprocess.run([*command, folder / "main.c", *arguments, "-lm", "-o", folder / "main"], check=True)
    return subprocess.run([folder / "main"], capture_output=True, text=True, check=True).stdout.splitlines()


@needs_gcc_on_linux
@pytest.mark.parametrize(
    ("membership", "limits", "ram_bytes"),
    [
        ("0::/pod/app", {"pod/memory.max": 5_000_000, "pod/app/memory.max": "max"}, 5_000_000),
        ("0::/", {"memory.max": 6_000_000}, 6_000_000),
        ("5:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 7_000_000}, 7_000_000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 9223372036854771712}, 1024 * 439_000),
    ],
)
def test_system_facts_include_a_containers_limit(membership, limits, ram_bytes, tmp_path):
    files = {
        "proc/self/cgroup": membership,
        "proc/meminfo": "MemTotal:   439000 kB\nMemFree: 1 kB",
        "proc/cpuinfo": "Features\t: fp asimd crc32\nHardware\t: BCM2835\nModel\t\t: Raspberry Pi Zero 2 W",
        "sys/class/thermal/thermal_zone1/temp": 48_312,
        **{f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()},
    }
    for core in range(psutil.cpu_count()):
        files[f"sys/devices/system/cpu/cpu{core}/cpufreq/scaling_governor"] = "ondemand"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    main = """#include <stdio.h>
        #include "probe_hosted.h"
        void bf_probe_fact(const bf_probe_host *host, const char *topic, const char *text) {
            (void)host; printf("%s %s\\n", topic, text); }
        int main(void) { bf_probe_system_facts(NULL); }"""
    lines = compile_and_run(tmp_path, main, PROBE / "system_facts.c", f'-DBF_PROBE_ROOT="{tmp_path}"')
    cpu, ram, storage = read_facts(line.split(" ", 1) for line in lines if line)
    assert ram == ram_bytes and storage > 0
    assert (cpu.model, cpu.features) == ("Raspberry Pi Zero 2 W", ("asimd",))
    assert (cpu.governor, cpu.temperature_celsius) == ("ondemand", 48.3)


@pytest.mark.slow
@needs_gcc_on_linux
def test_the_portable_probe_keeps_to_its_workspace_and_needs_a_running_clock(tmp_path):
    for name, text in portable_probe_files().items():
        (tmp_path / name).write_text(text)
    main = """#include <stdio.h>
        #include <time.h>
        #include "probe.h"
        static uint8_t workspace[200 * 1024];
        static uint64_t now_ns(void) { return (uint64_t)clock() * (1000000000 / CLOCKS_PER_SEC); }
        static uint64_t stopped(void) { return 5; }
        static void print(const char *line) { fputs(line, stdout); }
        int main(void) {
            bf_probe_host host = {stopped, print, workspace + 1, sizeof workspace - 1, 1, 256, 512, NULL};
            if (bf_probe_run(&host, &bf_probe_plan) != 1) return 1;
            host.now_ns = now_ns;
            return bf_probe_run(&host, &bf_probe_plan); }"""
    sources = [tmp_path / "probe.c", tmp_path / "probe_plan.c", *library.SOURCES]
    lines = compile_and_run(tmp_path, main, "-fsanitize=address", *sources)
    assert "does not advance" in lines[1]
    log = parse_log(lines, "log")
    assert read_facts(log.facts)[1:] == (256, 512)
    assert 10 < len(log.timings) < len(PLAN)
    for timing in log.timings:
        memory = probed_memory(*timing.case[:2], log.kernels, timing.ram_bytes)
        assert (timing.ram_bytes, timing.plan) == (memory.total_bytes, Plan.of(memory, log.kernels))
