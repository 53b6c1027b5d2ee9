"""The page in Chromium, with a fake camera, served on loopback."""

import re
import shutil
from contextlib import contextmanager
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from bitfleet.cli.app import app
from bitfleet.device_profiles import load_profile
from bitfleet.live import site_files
from bitfleet.live.lan import self_signed
from bitfleet.live.server import LOOPBACK, PageServer
from bitfleet.model.report_file import decode_report
from bitfleet.model_files import load_model, save_model
from bitfleet.runtime import Runtime

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
OFFLINE += ["--disable-sync", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"]
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
MARKUP = "<img src=x onerror=alert(1)>&"
TROUSER, SNEAKER, BAG = 1, 7, 8


@pytest.fixture(scope="module")
def pictures(fashion):
    """Enlarged images of one class."""
    images, labels = fashion.held_out.images, fashion.held_out.labels
    return lambda label, count: images[labels == label][:count, ..., 0].repeat(4, 1).repeat(4, 2)


def write_video(path, frames, codec):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 15, width=frames[0].shape[1], height=frames[0].shape[0])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([frame] * 3), "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def launch():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=program, args=[*OFFLINE, *flags])


@pytest.fixture(scope="module")
def browser(launch, pictures, tmp_path_factory):
    """Its camera shows a sneaker."""
    camera = write_video(tmp_path_factory.mktemp("camera") / "c.y4m", pictures(SNEAKER, 2)[1:], "rawvideo")
    return launch("--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}")


@pytest.fixture(scope="module")
def files(model_path):
    return site_files(model_path, None)


@pytest.fixture
def server(serving, files):
    with serving(PageServer(files, 0)) as server:
        yield server


@contextmanager
def opened(browser, url, permissions=("camera",), **options):
    """A page that must raise no error, and ask for nothing but files of its own folder."""
    with browser.new_context(permissions=permissions, **options) as context:
        page, faults, folder = context.new_page(), [], url.partition("?")[0]
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        context.on(
            "request",
            lambda r: (r.method, r.url.startswith((folder, "blob:"))) != ("GET", True) and faults.append(r),
        )
        page.goto(url)
        yield page
        assert not faults


def row(page, label):
    return page.locator(".class", has=page.get_by_text(label, exact=True))


def hold(page, button, lessons):
    page.hover(button)
    page.mouse.down()
    expect(page.locator("#message")).to_have_text(re.compile(rf"^([{lessons}-9]|10) lessons"))
    page.mouse.up()


def downloaded(page, button, folder, timeout=30_000):
    with page.expect_download(timeout=timeout) as download:
        page.click(button)
    download.value.save_as(folder / download.value.suggested_filename)
    return folder / download.value.suggested_filename


def answering(page, accept):
    """Answers the next question, and returns a list that will hold it."""
    asked = []
    page.once(
        "dialog", lambda each: (asked.append(each.message), each.accept() if accept else each.dismiss())
    )
    return asked


@pytest.mark.parametrize(("device", "scheme"), [(PHONE, "dark"), (DESKTOP, "light")])
def test_it_answers_and_fits_the_screen(browser, server, fashion, device, scheme):
    with opened(browser, server.url, color_scheme=scheme, **device) as page:
        expect(page.locator("#answer")).to_have_text(fashion.labels[SNEAKER])
        width, height = device["viewport"].values()
        assert page.evaluate(
            "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
        ) == [width, height]
        for name in ("#new-name", "#new-class", "#nothing", "#undo", "#more"):
            box = page.locator(name).bounding_box()
            assert box["height"] >= 44 and height / 2 < box["y"] <= height - box["height"]
        expect(page.locator("#seen")).to_be_in_viewport()
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (int(red) < 64) == (scheme == "dark")


def test_what_is_taught_shows_at_once_survives_offline_and_is_read_by_python(
    browser, serving, files, model_path, pictures, fashion, tmp_path
):
    sneaker, bag = fashion.labels[SNEAKER], fashion.labels[BAG]
    with serving(PageServer(files, 0)) as server, opened(browser, server.url, **PHONE) as page:
        expect(page.locator("#answer")).to_have_text(sneaker)
        row(page, bag).tap()
        expect(row(page, bag)).to_contain_text("1 lesson")
        page.tap("#undo")
        expect(page.locator("#undo")).to_be_disabled()

        page.fill("#new-name", MARKUP)
        hold(page, "#new-class", 3)
        expect(page.locator("#answer")).to_have_text(MARKUP)
        assert page.locator("img").count() == 0

        page.evaluate("navigator.serviceWorker.ready")
        server.shutdown()
        server.server_close()
        page.reload()
        expect(page.locator("#answer")).to_have_text(MARKUP)

        page.tap("#more")
        page.fill("#device", "till 3")
        state, report = (downloaded(page, f"#save-{kind}", tmp_path) for kind in ("state", "report"))
        runtime = Runtime.from_state(model_path, state)
        assert runtime.labels[runtime.step(pictures(SNEAKER, 2)[1]).argmax()] == MARKUP
        assert decode_report(report.read_bytes()).device == "till 3"
        page.tap("#close")
        page.tap("#undo")  # the whole hold
        expect(page.locator("#answer")).to_have_text(sneaker)
        page.set_input_files("#state-file", state)
        expect(page.locator("#answer")).to_have_text(MARKUP)


def test_a_newcomer_teaches_the_bundled_model_three_things(browser, serving, pictures, tmp_path):
    with (
        serving(PageServer(site_files(None, None), 0)) as server,
        opened(browser, server.url, **PHONE) as page,
    ):
        expect(page.locator("#answer")).to_have_text("Teach me something")
        expect(page.locator(".class:visible")).to_have_count(0)
        hold(page, "#new-class", 2)
        expect(page.locator("#answer")).to_have_text("Object 1")
        for turned, label, number in [
            (0, BAG, 2),
            (0, TROUSER, 3),
            (8, BAG, 2),
            (8, SNEAKER, 1),
            (8, TROUSER, 3),
        ]:
            Image.fromarray(pictures(label, 2)[1]).rotate(turned).save(
                path := tmp_path / f"{label}-{turned}.png"
            )
            page.set_input_files("#pictures", path)
            expect(page.locator("#photo")).to_be_visible()
            if not turned:
                page.tap("#new-class")
            expect(page.locator("#answer")).to_have_text(f"Object {number}")


def test_by_keyboard_alone(browser, server, fashion):
    with opened(browser, server.url, **DESKTOP) as page:
        expect(page.locator("#answer")).to_have_text(fashion.labels[SNEAKER])
        while not page.evaluate("document.activeElement.id === 'nothing'"):
            page.keyboard.press("Tab")
        page.keyboard.down("Space")
        expect(page.locator("#message")).to_contain_text(re.compile("[2-9] lessons of the empty scene"))
        page.keyboard.up("Space")
        expect(page.locator("#answer")).to_have_text("Nothing there")
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_have_text(fashion.labels[SNEAKER])


def test_nothing_taught_is_lost_without_a_question(browser, server, files, model_path, tmp_path):
    with opened(browser, server.url, **DESKTOP) as page:
        expect(page.locator("#seen")).to_be_visible()
        page.click("#new-class")
        page.click("#more")
        for button in ("#reset", "#forget"):
            asked = answering(page, False)
            page.click(button)
            assert asked
        answering(page, True)
        page.set_input_files("#state-file", model_path)
        expect(page.locator("#sheet-message")).to_contain_text("Cannot use this state")

        second = page.context.new_page()
        second.goto(server.url)
        expect(second.locator("#notice")).to_contain_text("another tab")
        second.close()

        save_model(replace(load_model(model_path), fit="crop"), tmp_path / "next.bfm")
        server.files = site_files(tmp_path / "next.bfm", None)
        page.reload()
        expect(page.locator("#message")).to_contain_text("Earlier lessons are kept")
        expect(row(page, "Object 1")).to_have_count(0)
        page.click("#more")
        kept = downloaded(page, "#earlier button:has-text('Download')", tmp_path)
        assert Runtime.from_state(model_path, kept).labels[-1] == "Object 1"

        server.files = files
        page.reload()
        expect(row(page, "Object 1")).to_contain_text("1 lesson")


def test_without_a_camera_it_takes_photos_and_counts_a_video_s_visits(
    browser, server, pictures, fashion, tmp_path
):
    photos = [tmp_path / name for name in ("bag.png", "trouser.png", "notes.png")]
    for path, label in zip(photos, (BAG, TROUSER), strict=False):
        Image.fromarray(pictures(label, 1)[0]).save(path)
    photos[2].write_text("not a photo")
    empty, bag = np.zeros((112, 112), np.uint8), pictures(BAG, 1)[0]
    video = write_video(tmp_path / "belt.webm", [empty] * 5 + [bag] * 45, "libvpx")
    with opened(browser, server.url, permissions=[], **PHONE) as page:
        expect(page.locator("#notice")).to_contain_text("The camera was refused")
        page.set_input_files("#pictures", photos)
        for label in (BAG, TROUSER):
            expect(page.locator("#answer")).to_have_text(fashion.labels[label])
            page.tap("#next-photo")
        expect(page.locator("#notice")).to_have_text("This browser cannot read notes.png.")
        expect(row(page, fashion.labels[BAG])).to_contain_text("1 visit")
        page.set_input_files("#pictures", video)
        expect(row(page, fashion.labels[BAG])).to_contain_text("2 visits")


def test_a_phone_switches_cameras_over_https(launch, serving, files):
    server = PageServer(files, 0, LOOPBACK, self_signed(LOOPBACK))
    with (
        serving(server),
        launch("--use-fake-device-for-media-stream=device-count=2") as browser,
        opened(browser, server.url, ignore_https_errors=True, **PHONE) as page,
    ):
        cameras = []
        for _ in range(3):
            expect(page.locator("#seen")).to_be_visible()
            cameras.append(page.evaluate("document.querySelector('video').srcObject.getTracks()[0].label"))
            page.get_by_text("Switch camera").tap()
        assert cameras[0] == cameras[2] != cameras[1]


def test_a_measured_browser_is_a_device_for_search_and_simulate(browser, server, tmp_path):
    with opened(browser, f"{server.url}?seconds=1", permissions=[], **DESKTOP) as page:
        page.click("#more")
        path = downloaded(page, "#measure", tmp_path, timeout=300_000)
    profile = load_profile(path)
    assert profile.kernels == "simd128" and "Chrome" in profile.description
    assert profile.int8 and "in a browser" in profile.provenance_of("rates").source
    command = f"search --supernet fashion-mnist --simulations 10 --out {tmp_path / 'm.bfm'} --device"
    assert CliRunner().invoke(app, [*command.split(), str(path)]).exit_code == 0
    group = f"{{name: phones, profile: {path.name}, count: 1, stream: {{frames: 40}}}}"
    fleet = f"supernet: fashion-mnist\nsearch: {{simulations: 5, finalists: 1}}\ngroups: [{group}]"
    (tmp_path / "fleet.yaml").write_text(fleet)
    command = ["simulate", "--fleet", str(tmp_path / "fleet.yaml"), "--out", str(tmp_path / "run")]
    assert CliRunner().invoke(app, command).exit_code == 0
