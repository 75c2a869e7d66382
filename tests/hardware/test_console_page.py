"""The console's page in Chromium, as an operator uses it."""

import os
import re
import signal
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, TABLET, chromium
from greenroom.attach.aiming import TwinViews
from greenroom.config.compose import robot_section
from replay.datasets.reader import open_dataset
from tests.hardware.arms import wait_until
from tests.hardware.consoles import CAMERA, running_console
from tests.portability.test_macos import LIKE_MACOS, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium")]
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)> & <b>Zoë's</b> cube"
PIXELS = "(c) => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """No script may fail in it, and it may fetch from one address only."""
    with browser.new_context(**TABLET) as context:
        page, errors, hosts = context.new_page(), [], set()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        for event in ("request", "websocket"):
            page.on(event, lambda asked: hosts.add(asked.url.split("/")[2]))
        yield page
    assert not errors and len(hosts) == 1


def tap(page, key):
    page.tap(f"[data-key={key}]")


def says(page, words):
    expect(page.locator("#status")).to_contain_text(words)


def test_an_operator_plays_takes_over_stops_and_relabels(page, arm, tmp_path, caplog):
    with running_console(arm, tmp_path, caplog, "teleop.type=stick", f"task={MARKUP}") as rig:
        page.goto(rig.url)
        expect(page.locator("#robot")).to_contain_text(MARKUP)
        assert rig.key not in page.url
        expect(page.locator("[data-key=SUCCESS]")).to_be_disabled()
        camera = page.locator("#live canvas").first
        expect(camera).to_have_attribute("width", "64")
        first = camera.evaluate(PIXELS)
        wait_until(lambda: camera.evaluate(PIXELS) != first)
        expect(page.locator("#live .joint").last).to_have_text(re.compile(r"gripper0100\d+\.\d%"))

        tap(page, "GO")
        says(page, "The policy is driving")
        tap(page, "SUCCESS")
        expect(page.locator(".chart.success b")).to_have_text("100%")
        expect(page.locator("[data-key=GO]")).to_be_enabled()
        page.keyboard.press("Enter")
        tap(page, "TAKE_OVER")
        says(page, "A person is driving")
        expect(page.locator("[data-key=TAKE_OVER]")).to_contain_text("Give back")
        rig.press("s")  # the terminal's keys go on working
        expect(page.locator(".chart.success b")).to_have_text("50%")
        helped = rig.writer.journal("evaluate").read("arm-000001").interventions.mean()
        rate = page.inner_text(".chart.intervention_rate b")
        assert float(rate[:-1]) == pytest.approx(50 * helped, abs=0.51)

        page.tap("[data-view=episodes]")
        expect(page.locator("#by-person i")).to_have_count(1)
        page.locator("#episode-list button").last.tap()
        expect(page.locator("#by-person i")).to_have_count(0)
        page.fill("#step", "0")
        expect(page.locator("#moment")).to_contain_text("0.0 of")
        page.tap("#play")
        expect(page.locator("#moment")).to_have_text(re.compile(r"^(\S+) of \1 s"))
        page.tap("[data-label=false]")
        expect(page.locator("#review-title")).to_have_text("Episode 1: failure")
        assert rig.writer.journal("evaluate").read("arm-000000").success is False

        tap(page, "GO")
        says(page, "The policy is driving")
        tap(page, "STOP")
        says(page, "the console's stop button")
        mark = arm.mark()
        wait_until(lambda: len(arm.goals(mark)) > 12)
        arm.assert_holds(mark)
        tap(page, "GO")
        says(page, "Press Enter")
        page.focus("[data-key=GO]")
        page.keyboard.press("Space")
        says(page, "Frozen")

        rig.source.policy = lambda state: float(MARKUP)  # whose error quotes it
        tap(page, "GO")
        says(page, "Press Enter")
        tap(page, "GO")
        says(page, "<img src=x onerror=alert(1)> & <b>")
        assert page.locator("img").count() == 0
        tap(page, "PARK")
        expect(page.locator("[data-key=PARK]")).to_have_class(re.compile("armed"))
        assert rig.tally.frozen
        page.keyboard.press("p")
        rig.thread.join()
    says(page, "The session has ended")


def test_it_asks_for_the_key_and_keeps_the_stop_in_reach(page, arm, tmp_path, caplog):
    with running_console(arm, tmp_path, caplog) as rig:
        page.goto(f"http://{rig.address}/")
        for key in ("not-the-key", rig.key):
            page.fill("#key", key)
            page.keyboard.press("Enter")
            expect(page.locator("#login-problem")).to_have_text("That key is wrong.")
        says(page, "Press Enter")
        page.reload()
        says(page, "Press Enter")
        rig.play("s")
        for width, height in [(1180, 820), (768, 1024), (1024, 600), (1920, 1080), (390, 800)]:
            page.set_viewport_size({"width": width, "height": height})
            for view in ("live", "episodes", "aim"):
                page.tap(f"[data-view={view}]")
                expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
                assert page.locator("main").evaluate("(m) => m.scrollWidth <= m.clientWidth")
            stop, *others = (b.bounding_box() for b in page.locator("aside button").all())
            assert min(stop["width"], stop["height"]) >= 130
            assert min(min(box["width"], box["height"]) for box in others) >= 44


def test_a_lost_connection_is_said_and_freezes_the_arm_that_was_started_here(
    page, arm, tmp_path, caplog
):
    with running_console(arm, tmp_path, caplog, "console.timeout=3") as rig:
        page.goto(rig.url)
        tap(page, "GO")
        expect(page.locator("#tether")).to_contain_text("Started here")
        rig.server.suspend()  # like a cut network, it closes nothing
        says(page, "Connection lost")
        says(page, "The robot was started here, so it freezes.")
        expect(page.locator("#keys button:enabled")).to_have_count(0)
        rig.doing("Frozen")
        rig.server.resume()
        says(page, "the console that started it has lost its connection")
        tap(page, "GO")
        says(page, "Press Enter")
        page.close()
        rig.doing("Frozen")
        assert rig.tally.freezes == 2


def test_the_twins_view_at_the_arms_pose_lies_over_the_camera(page, arm, tmp_path, caplog):
    twin = robot_section("so101_lift_camera")
    offset = ("robot.zero=calibration", "robot.motors.shoulder_pan.zero_offset=30")
    with running_console(arm, tmp_path, caplog, *offset, twin=twin) as rig:
        views = TwinViews(twin)
        rig.doing("Press Enter")
        readings = rig.loop.guard.measured
        right, wrong = (
            views.view("front", readings - zero * np.eye(6)[0], (48, 64)) for zero in (30, 0)
        )
        page.goto(rig.url)
        page.tap("[data-view=aim]")
        overlay = page.locator("#aim .twin")
        expect(overlay).to_have_attribute("width", "480")
        shown = np.reshape(overlay.evaluate(PIXELS), (360, 480, 4))[..., :3]
        assert np.abs(shown - right).mean() < np.abs(shown - wrong).mean() / 2
        page.fill("#blend", "100")
        expect(overlay).to_have_css("opacity", "1")


def test_the_command_records_from_the_page_alone_and_outlives_ctrl_c(page, arm, tmp_path):
    words = [
        *("attach", "robot=so101", *arm.overrides[1:], CAMERA, "role=record", "teleop.type=stick"),
        *("wait=true", "robot.safety.bus_timeout=5", "console.port=0", "console.timeout=10"),
        *("task=Wave", f"episodes_dir={tmp_path / 'episodes'}", f"output={tmp_path / 'demos'}"),
    ]
    log = tmp_path / "attach.log"
    options = {"cwd": ROOT, "stdin": subprocess.DEVNULL, "process_group": 0}
    with (
        log.open("w") as file,
        subprocess.Popen([*LIKE_MACOS, *words], stderr=file, **options) as p,
    ):
        try:
            wait_until(lambda: "#key=" in log.read_text() or p.poll() is not None)
            page.goto(re.findall(r"http://\S+", log.read_text())[0])
            tap(page, "GO")
            tap(page, "NEXT")
            page.tap("[data-view=episodes]")
            expect(page.locator("#review-title")).to_have_text("Episode 1: unmarked")
            page.tap("[data-label=true]")
            expect(page.locator("#review-title")).to_have_text("Episode 1: success")
            os.killpg(p.pid, signal.SIGINT)
            says(page, "The session has ended")
            assert p.wait() == 0
        finally:
            p.kill()
            print(log.read_text())
    assert [episode.success for episode in open_dataset(tmp_path / "demos").episodes()] == [True]
