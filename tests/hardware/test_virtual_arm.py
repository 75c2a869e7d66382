"""The virtual arm against LeRobot's driver, used as LeRobot's own scripts would use it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robots.errors import InputError
from robots.hardware.so101 import REST
from robots.so101.kinematics import HOME, NAMES, gravity_torques
from robots.so101.servo import Servo
from robots.so101.single_arm import SingleArm
from robots.virtual_arm.bus import ServoBus
from robots.virtual_arm.bus_log import BusLog
from robots.virtual_arm.packets import READ, Packet, PacketReader
from robots.virtual_arm.terminal import VirtualArm

packets = st.builds(Packet, st.integers(0, 254), st.integers(0, 255), st.binary(max_size=40))


@pytest.fixture(scope="module")
def bus(tmp_path_factory):
    return ServoBus(SingleArm(HOME, Servo()), BusLog(tmp_path_factory.mktemp("bus") / "log"))


def follower(arm):
    from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

    config = SO101FollowerConfig(str(arm.folder / "port"), id="virtual", calibration_dir=arm.folder)
    return SO101Follower(config)


def test_a_packet_is_laid_out_as_feetech_documents():
    assert Packet(1, READ, bytes([0x38, 2])).encode().hex(" ") == "ff ff 01 04 02 38 02 be"


@given(st.lists(packets, max_size=5), st.integers(1, 9))
def test_packets_survive_being_cut_anywhere(sent, size):
    stream, reader = b"\0\x13" + b"".join(packet.encode() for packet in sent), PacketReader()
    pieces = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [packet for piece in pieces for packet in reader.feed(piece)] == sent


@given(st.integers(0, 7), st.sampled_from([1, 2, 3, 0x82, 0x83]), st.binary(max_size=30))
def test_whatever_is_asked_the_answer_is_whole_packets(bus, servo, instruction, parameters):
    reply = bus.handle(Packet(servo, instruction, parameters))
    assert b"".join(packet.encode() for packet in PacketReader().feed(reply)) == reply


@pytest.mark.parametrize(
    ("request_", "words"),
    [("stall elbow", "elbow_flex"), ("heat gripper nan", "0 to 255"), ("explode", "power-cut")],
)
def test_a_fault_that_does_not_exist_is_explained(bus, request_, words):
    with pytest.raises(InputError, match=words):
        bus.inject(request_)


def test_two_arms_cannot_share_a_folder(arm):
    with pytest.raises(InputError, match="is running in"):
        VirtualArm(arm.folder, REST, Servo())


def test_lerobots_driver_moves_it_and_drops_it_on_disconnecting(arm):
    target = [20.0, 10, -20, 30, -40, 60]
    with follower(arm) as robot:
        assert robot.is_calibrated
        for _ in range(40):
            robot.send_action(dict(zip(NAMES, target, strict=True)))
            seen = robot.get_observation()
        reached = np.array([seen[name] for name in NAMES])
        sag = np.degrees(gravity_torques(reached) / Servo().stiffness)
        assert reached + sag == pytest.approx(target, abs=2)  # friction and play take the rest
        assert reached[1] > target[1] + 3
    robot.bus.connect()
    fallen = [robot.bus.sync_read("Present_Position")["shoulder_lift"] for _ in range(20)]
    robot.bus.disconnect()
    assert fallen[-1] > target[1] + 15


def test_lerobots_own_connect_rushes_the_arm_to_a_stale_goal(arm):
    """The hazard that `Device` exists for, shown so that the tests of its cure mean something."""
    with follower(arm) as robot:
        for _ in range(10):
            robot.get_observation()
    assert np.abs(arm.positions()[-1] - REST).max() > 40
