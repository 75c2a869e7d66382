"""Run the SO-101 twin behind a serial port that LeRobot's own driver can open.

    greenroom virtual-arm [folder=PATH] [start=[PAN,LIFT,ELBOW,FLEX,ROLL,GRIPPER]] [key=value ...]

folder           where the port, the calibration file and the bus log go (default: virtual_arm)
start            the pose that it starts in, without torque (default: at rest)
servo_stiffness  in N m/rad: 6.3 at 5 V, 9.3 at 7.4 V (the default), 18.2 for the 12 V servo
gear_wear        backlash and friction under load, as a multiple of the bench's (default: 1)
scene            a twin whose cube, bin and cameras it gets, such as so101_lift_camera
model            the maker's MJCF file or its folder, whose meshes the cameras then show

It prints the settings that `check` and `attach` need, and runs until Ctrl-C. Type a line to cause
a fault:

    corrupt               damage the next answer
    silence               stop hearing and answering, like a broken servo cable
    unplug                take the port away, like a pulled USB cable
    power-cut             fall silent and lose torque
    stall JOINT           hold a joint where it is
    move JOINT POSITION   force a joint there and hold it; this also poses a virtual leader arm
    heat JOINT CELSIUS    report that temperature
    carry GRAMS           hold that weight in the jaws
    clear                 end all of these

Example:
    greenroom virtual-arm folder=/tmp/arm
"""

import shlex
import signal
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Interval

from greenroom.config.compose import robot_section
from greenroom.config.overrides import parse_arguments
from robots.errors import InputError
from robots.hardware.so101 import REST
from robots.paths import user_path
from robots.so101.servo import (
    BACKLASH,
    LEAST_STIFFNESS,
    LOAD_FRICTION,
    MOST_STIFFNESS,
    TYPICAL_STIFFNESS,
    Servo,
)
from robots.virtual_arm.port_files import robot_overrides
from robots.virtual_arm.table import Table
from robots.virtual_arm.terminal import VirtualArm


@dataclass(frozen=True)
class VirtualArmArguments:
    folder: Path = Path("virtual_arm")
    start: tuple[float, float, float, float, float, float] = REST
    servo_stiffness: Annotated[float, Interval(ge=LEAST_STIFFNESS, le=MOST_STIFFNESS)] = (
        TYPICAL_STIFFNESS
    )
    gear_wear: Annotated[float, Interval(ge=0, le=3)] = 1.0
    scene: str | None = None
    model: Path | None = None


def main(arguments: list[str]) -> None:
    settings = parse_arguments(VirtualArmArguments, arguments)
    folder = user_path(settings.folder).absolute()
    if not all(abs(position) <= 180 for position in settings.start):
        raise InputError(f"start={list(settings.start)} must lie between -180 and 180.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # started with &, it goes on without its input
    wear = settings.gear_wear
    servo = Servo(settings.servo_stiffness, wear * LOAD_FRICTION, wear * BACKLASH)
    if settings.model and not settings.scene:
        raise InputError("model is for the cameras, which come with scene=so101_lift_camera.")
    scene = robot_section(settings.scene) if settings.scene else None
    table = Table(scene, settings.model and user_path(settings.model)) if scene else None
    try:
        arm = VirtualArm(folder, settings.start, servo, table)
    except OSError as error:
        raise InputError(f"folder={folder} cannot be used: {error.strerror}.") from error
    with closing(arm), suppress(KeyboardInterrupt):
        print(f"The virtual arm is ready: {shlex.join(robot_overrides(folder, scene))}", flush=True)
        arm.serve(sys.stdin.fileno() if sys.stdin else None)
