"""What the control loop makes of the console's keys, period by period."""

import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robots.hardware.keys import ConsoleKeys, Key
from tests.hardware.rig import Rig


class WithConsole(Rig):
    def __init__(self, arm, *overrides):
        super().__init__(*arm.overrides, "wait=true", *overrides)
        theirs, self.server = os.pipe()
        self.operator.console = ConsoleKeys(theirs, timeout=100)

    def send(self, *lines):
        os.write(self.server, "".join(f"{line}\n" for line in lines).encode())

    def asked_to_start(self):
        yield from self.until(lambda: self.loop.status.awaited_keys)


def test_the_consoles_stop_freezes_the_arm_in_the_next_period(arm):
    rig = WithConsole(arm)

    def script():
        yield from rig.asked_to_start()
        rig.press("\n")
        yield from rig.under_way()
        mark = arm.mark()
        rig.send("1 STOP", "2 GO")
        yield from rig.frozen(within=2)
        yield from rig.periods(12)
        arm.assert_holds(mark)
        assert str(rig.loop.status.activity) == "Frozen: the console's stop button"
        rig.press("p")

    assert rig.run(script()) is None
    assert [episode.interrupted for episode in rig.episodes] == [True]


@pytest.mark.parametrize("loss", ["it closes", "it falls silent", "the server ends"])
def test_an_arm_freezes_when_the_page_that_started_it_is_lost(loss, arm, monkeypatch):
    rig = WithConsole(arm)

    def script():
        yield from rig.asked_to_start()
        rig.send("1 GO", "2 HERE")
        yield from rig.under_way()
        rig.send("2 GONE")
        yield from rig.under_way()
        if loss == "it closes":
            rig.send("1 GONE")
        elif loss == "it falls silent":
            monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 101)
            rig.send("3 HERE")
        else:
            os.close(rig.server)
        yield from rig.frozen(within=2)
        assert "has lost its connection" in rig.loop.status.activity.detail
        yield from rig.periods(2)
        rig.press("\n")  # and from then on, the arm is the terminal's
        yield from rig.asked_to_start()
        rig.press("\n")
        yield from rig.under_way()
        rig.press("p")

    assert rig.run(script()) is None
    assert rig.tally.freezes == 1


def test_an_arm_that_the_terminal_started_goes_on_without_the_page(arm):
    rig = WithConsole(arm, "episodes=1")

    def script():
        yield from rig.asked_to_start()
        rig.press("\n")
        yield from rig.under_way()
        rig.send("1 GO")  # which starts nothing in the middle of an episode
        yield from rig.under_way()
        rig.send("1 GONE")

    assert rig.run(script()) is None
    assert rig.tally.freezes == 0 and len(rig.episodes[0]) == 60


def test_with_its_input_closed_a_frozen_arm_waits_for_the_console_while_there_is_one(arm):
    rig = WithConsole(arm)
    rig.operator.keyboard.attended = False

    def script():
        yield from rig.periods(5)
        rig.send("1 STOP")
        yield from rig.periods(90)
        os.close(rig.server)

    assert "still holds its pose" in str(rig.run(script()))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(Key), unique=True), st.integers(1, 9))
def test_no_key_is_lost_however_the_pipe_cuts_the_lines(keys, size):
    theirs, ours = os.pipe()
    console, heard = ConsoleKeys(theirs, timeout=100), {}
    sent = "".join(f"{page} HERE\n{page} {key.name}\n" for page, key in enumerate(keys)).encode()
    for start in range(0, len(sent), size):
        os.write(ours, sent[start : start + size])
        heard |= console.pressed()
    os.close(theirs)
    os.close(ours)
    assert heard == {key: str(page) for page, key in enumerate(keys)}
