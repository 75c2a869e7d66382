"""A LeRobot robot that neither jumps when it connects nor drops when it goes away."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from greenroom_link.frames import fit_frames
from robots.errors import InputError, RunError
from robots.hardware.cameras import WatchedCamera
from robots.hardware.drivers import build_robot, parts
from robots.hardware.servos import RETRIES, Servos, reopen
from robots.hardware.settings import HardwareSettings
from robots.spec import IMAGE_PREFIX, Arrays

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    state: np.ndarray  # [motors]
    images: Arrays
    stale_cameras: dict[str, str]  # name and cause; such a camera repeats its last frame


class Device:
    """Building one opens nothing. It applies no limits: that is the `Guard`'s job."""

    def __init__(self, settings: HardwareSettings) -> None:
        self.settings = settings
        self.robot = build_robot(settings)
        self.servos = Servos(self.robot, list(settings.motors))
        self.image_shapes = {
            key: shape
            for key, shape in self.robot.observation_features.items()
            if isinstance(shape, tuple)
        }
        self.frames: Arrays = {}  # of the last reading, whole, for a display: not to be changed
        self._offsets = settings.driver_offsets()
        # LeRobot disconnects a robot when it is collected, which would switch torque off after
        # any exception. Only `release` may do that.
        self._disconnects = [(part, part.disconnect) for _, part in parts(self.robot)]
        for part, _ in self._disconnects:
            part.disconnect = lambda: None
        for bus in self.servos.buses:
            bus.default_timeout = math.ceil(1000 * settings.safety.bus_timeout)
            bus.enable_torque = self._aligned(bus)
        self.cameras: dict[str, WatchedCamera] = {}
        for prefix, part in parts(self.robot):
            if not any(
                inner is not part for _, inner in parts(part)
            ):  # a pair only lists its arms'
                for name, camera in getattr(part, "cameras", {}).items():
                    key = name if name in settings.cameras else prefix + name
                    watched = WatchedCamera(key, camera, settings.safety.max_frame_age)
                    part.cameras[name] = self.cameras[key] = watched

    def connect(self) -> None:
        """Switch torque on where the robot stands. The calibration must have been checked."""
        for attempt in range(RETRIES + 1):
            try:
                self._connect()
            except (OSError, RuntimeError) as error:  # the driver retries none of these packets
                self.leave_holding()
                if attempt == RETRIES:
                    raise RunError(f"{self.robot} did not connect: {error}") from error
            else:
                return

    def _connect(self) -> None:
        for bus in self.servos.buses:
            bus.connect()
        holding = (self.servos.torques() == 1).any()
        for bus in self.servos.buses:
            bus.disconnect(disable_torque=False)
        if holding:
            # Configuring switches torque off for a moment, which would drop a raised arm.
            log.info("The robot is already holding a pose, so its servos keep their settings.")
            for _, part in parts(self.robot):
                part.configure = lambda: None
        self.robot.connect(calibrate=False)
        if not self.servos.buses and not self.robot.is_calibrated:  # `check` could not ask it
            raise InputError(f"{self.robot} is not calibrated. Run lerobot-calibrate.")
        self.restore_torque()

    def is_powered(self) -> bool:
        return not (self.servos.torques() == 0).any()

    def restore_torque(self) -> None:
        """Switch on any servo that is off, as after a power cut."""
        for bus in self.servos.buses:
            if limp := self.servos.limp(bus):
                bus.enable_torque(limp, num_retry=RETRIES)

    def reopen(self) -> None:
        """Try once to get back each bus that does not answer. No servo is written to."""
        for bus in self.servos.buses:
            if reopen(bus):
                log.info("%s answers again.", bus.port)

    def read(self) -> Reading:
        seen = self.robot.get_observation()
        state = np.array([seen[feature] for feature in self.settings.features], float)
        self.frames = {key: seen[key] for key in self.image_shapes}
        images = {IMAGE_PREFIX + key: self._picture(key, seen[key]) for key in self.image_shapes}
        stale = {name: camera.trouble for name, camera in self.cameras.items() if camera.trouble}
        return Reading(state - self._offsets, images, stale)

    def goals(self) -> np.ndarray:
        """`[motors]` what the servos are pulling towards; NaN where that cannot be read."""
        return self.servos.goals() - self._offsets

    def write(self, goal: np.ndarray) -> None:
        values = (goal + self._offsets).tolist()
        self.robot.send_action(dict(zip(self.settings.features, values, strict=True)))

    def release(self) -> None:
        """Disconnect as LeRobot does, which switches torque off."""
        for part, disconnect in self._disconnects:
            part.disconnect = disconnect
        try:
            self.robot.disconnect()
        except OSError as error:
            raise RunError(f"The robot is at rest, but its torque may be on: {error}") from error

    def leave_holding(self) -> None:
        """Close what can be closed without touching torque."""
        for bus in self.servos.buses:
            bus.disconnect(disable_torque=False)
        for camera in self.cameras.values():
            camera.disconnect()

    def _picture(self, camera: str, frame: np.ndarray) -> np.ndarray:
        """A copy, since a driver may fill the same array again."""
        return np.array(fit_frames(frame, self.settings.image_sizes.get(camera, frame.shape)))

    def _aligned(self, bus: Any) -> Callable[..., None]:
        enable_torque = bus.enable_torque

        def enable(*arguments: Any, **options: Any) -> None:
            # A servo remembers its last goal, and would rush there.
            self.servos.align_goals(bus)
            enable_torque(*arguments, **options)

        return enable
