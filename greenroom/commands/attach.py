"""Attach a real robot to a running job, or run a checkpoint on it.

usage: python -m launch attach robot=NAME robot.port=PORT link.address=HOST:PORT [key=value ...]

  robot, robot.*   a real robot's config, with its port, id, cameras, limits and judge
  link.address     where the run listens; its key goes in GREENROOM_LINK_KEY
  link.ca_file     the certificate to trust, which turns TLS on
  link.timeout     seconds of silence after which the link counts as lost (2)
  console.port     serve the operator's page there, and print its address with its key
  console.host     127.0.0.1, or 0.0.0.0 to let a tablet in; GREENROOM_CONSOLE_KEY sets the key
  console.timeout  seconds of silence after which a page is lost, and an arm that it started
                   freezes (2)
  console.cert_file, console.private_key_file   a PEM certificate and its key, for HTTPS
  scene            the twin that the console aims the cameras by; by default the policy's own
  checkpoint       run this policy instead, with no training job
  device           where that policy runs: cpu (the default), cuda, cuda:N or mps
  policy.task, policy.rename, policy.options.KEY   for LeRobot's; see docs/lerobot-policies.md
  role             collect (the default with a link), evaluate (without one) or record
  snapshot         latest or best: which of a run's snapshots to evaluate
  teleop, teleop.* so101_leader, keyboard or gamepad: to record, or to take over
  episodes         go to rest and leave after this many; 0 only sends the robot to rest
  wait             true waits for Enter before each episode
  rejoin           true moves again after a lost link without the operator's word
  episodes_dir     where every episode is saved first (robot_episodes)
  output           a LeRobot dataset, new or existing, to add the finished episodes to
  task             a sentence that says what is done, stored as LeRobot's task
  units            degrees, radians or normalized (-100..100): the policy's, if it does not say
  start            policy: episodes start where the policy's did in training; home: at each home
  dataset          the policy's training data, for its joint names, units and first pose
  seed, task.id, task.params   the goals, when there is no link

Keys: space stops, Enter goes on, t takes over, p parks and leaves. To end an episode: right arrow
or n keeps it, left arrow or r discards it, s success, f failure, Escape or q keeps it and leaves.
Ctrl-C sends the robot slowly to rest. A software stop does not replace a power switch.

example: python -m launch attach link.address=127.0.0.1:7070 robot=so101_real \\
             robot.port=/dev/ttyACM0 robot.id=my_arm
example: python -m launch attach robot=so101 robot.port=/dev/ttyACM0 robot.id=my_arm role=record \\
             teleop=so101_leader teleop.port=/dev/ttyACM1 teleop.id=my_leader \\
             task="Put the cube in the bin" output=demos
"""

from actors.robot.output import recover
from greenroom.attach.hardware_process import attach
from greenroom.attach.inspection import inspect
from greenroom.attach.settings import read_settings
from robots.errors import InputError
from robots.paths import user_path


def main(arguments: list[str]) -> None:
    settings = read_settings(arguments)
    if settings.robot is None:
        raise InputError("robot must be given, such as robot=so101_real.")
    needs_a_policy = settings.role != "record" and settings.episodes != 0
    if needs_a_policy and not (settings.link.address or settings.checkpoint):
        raise InputError("Give link.address=HOST:PORT of a run, or checkpoint=PATH.")
    settings.require_task()
    recover(user_path(settings.episodes_dir))
    checked = inspect(settings)
    checked.findings.report()
    attach(settings, checked)
