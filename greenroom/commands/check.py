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

With no robot.port it reads the calibration file alone, and prints each joint's range.

Every finding is listed with its remedy. It only reads the servos, never switches torque on and
never waits for input. The exit status is 2 if there is an error, and 0 with warnings alone.

example: python -m launch check robot=so101_real robot.port=/dev/ttyACM0 robot.id=my_arm \\
             checkpoint=runs/reach
"""

from greenroom.attach.inspection import inspect
from greenroom.attach.settings import read_settings
from robots.errors import InputError


def main(arguments: list[str]) -> None:
    settings = read_settings(arguments)
    if not (settings.robot or settings.checkpoint or settings.link.address):
        raise InputError("Give a robot, a checkpoint or a link.address to check. See --help.")
    findings = inspect(settings, needs_port=False).findings
    findings.report()
    print(f"The check has passed{', with warnings' if findings.warnings else ''}.")
