"""Check a robot, a policy, or that they fit, with nothing moving.

usage: python -m launch check [robot=NAME robot.port=PORT ...] [checkpoint=PATH | link.address=...]

It takes the keys of `attach`, which runs the same check first. These matter most:

  robot, robot.port, robot.id, robot.calibration_dir   the robot, and its calibration file
  teleop, teleop.port, teleop.id                       a teleoperator
  checkpoint     a run folder or a checkpoint, Greenroom's or LeRobot's
  link.address   a running job, whose policy is checked instead
  units          degrees, radians or normalized (-100..100): the policy's, if it does not say
  start          policy: episodes start where the policy's did in training; home: at each home
  dataset        the policy's training data, for its joint names, units and first pose
  output         FILE.json: write the findings there too
  pictures       the folder for each camera's picture beside and over the twin's view
  scene          that twin, as robot=NAME would choose it; by default the policy's own

It prints each joint's present reading beside its zero_offset, and tries the cameras. With no
robot.port it reads the calibration file alone, and prints each joint's range. A dataset is replayed
past the guard and the twin, if there is no policy or if there is such an output.

Every finding is listed with its remedy. It only reads the servos, never switches torque on and
never waits for input. The exit status is 2 if there is an error, and 0 with warnings alone.

example: python -m launch check robot=so101_real robot.port=/dev/ttyACM0 robot.id=my_arm \\
             checkpoint=runs/reach
example: python -m launch check dataset=demos robot.id=my_arm output=report.json
"""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from actors.checks.report import require_replaceable, write_report
from actors.robot.output import check_output
from actors.robot.settings import AttachSettings
from greenroom.attach.inspection import Inspection, inspect
from greenroom.attach.settings import read_settings
from greenroom.config.overrides import key_of
from robots.checks.device import check_cameras, check_robot
from robots.checks.zeros import check_zeros, readings_now
from robots.errors import InputError
from robots.paths import user_path
from robots.terminal import say

_USUAL_ROBOT = "robot=so101"  # which has the zero of its own recordings, and of LeRobot's


def main(arguments: list[str]) -> None:
    keys = {key_of(word) for word in arguments}
    only_data = "dataset" in keys and keys.isdisjoint({"robot", "checkpoint", "link.address"})
    settings = read_settings([_USUAL_ROBOT, *arguments] if only_data else arguments)
    has_a_policy = settings.checkpoint or settings.link.address
    if not (settings.robot or has_a_policy):
        raise InputError("Give a robot, a checkpoint, a link.address or a dataset. See --help.")
    # Any other `output` is the dataset of an `attach` whose words are being tried here.
    output = settings.output and user_path(settings.output)
    if report := output if output and output.suffix.lower() == ".json" else None:
        require_replaceable(report)
        settings, output = replace(settings, output=None), None

    found = inspect(settings, needs_port=False)
    findings, recording = found.findings, None
    if found.device and not findings.errors:
        check_zeros(found.device, findings)
        if frames := check_cameras(found.device, findings):
            _help_to_aim(frames, found, settings)
    if found.spec and not only_data and settings.episodes != 0:
        with findings.catching("attach would refuse to record."):
            settings.require_task()
            if output:
                check_output(output.absolute(), found.spec)
    if settings.dataset and (report or not has_a_policy):
        with findings.catching("Check the keys dataset, robot and units."):
            recording = _replay(settings, found, "robot" in keys)
    if report:
        write_report(report, findings, recording)
    findings.report()
    say(f"The check has passed{', with warnings' if findings.warnings else ''}.")


def _help_to_aim(
    frames: dict[str, np.ndarray], found: Inspection, settings: AttachSettings
) -> None:
    assert found.device
    findings, motors, now = found.findings, found.device.settings.motors, readings_now(found.device)
    with findings.catching("Give scene=NAME of a twin with cameras, such as so101_lift_camera."):
        if now.keys() == motors.keys() and (twin := found.twin_to_aim_by(settings.scene)):
            from greenroom.attach.aiming import save_aiming_pictures  # loads MuJoCo

            angles = np.array([now[name] - motor.zero_offset for name, motor in motors.items()])
            save_aiming_pictures(frames, angles, twin, user_path(settings.pictures), findings)


def _replay(settings: AttachSettings, found: Inspection, chosen: bool) -> dict[str, Any] | None:
    from actors.checks.recording import open_recording, replay_recording  # loads MuJoCo

    device = found.device
    if not settings.robot and (usual := read_settings([_USUAL_ROBOT]).robot):
        device = check_robot(usual, found.findings, needs_port=False)
    if not (device and settings.dataset):
        return None
    dataset = open_recording(settings.dataset, device.settings, chosen)
    return asdict(replay_recording(dataset, settings.units, device, found.findings))
