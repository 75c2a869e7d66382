"""A camera, a stick and a wheeled robot, registered with LeRobot as a plug-in's would be."""

from dataclasses import dataclass

import numpy as np
from lerobot.cameras import Camera, CameraConfig
from lerobot.cameras.camera import DepthCamera
from lerobot.robots import Robot, RobotConfig
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig
from lerobot.teleoperators.utils import TeleopEvents


class Plain:
    """The parts of a device that these tests do not look at."""

    is_connected = False
    is_calibrated = True

    def connect(self, calibrate=True):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def calibrate(self):
        raise AssertionError("nothing may start a calibration")

    def configure(self):
        pass


@CameraConfig.register_subclass("counting")
@dataclass
class CountingCameraConfig(CameraConfig):
    pass


class CountingCamera(Plain, Camera):
    """Each frame is one shade brighter. It fails as LeRobot's cameras do."""

    frames = age_ms = 0
    plugged, reading = True, False

    def connect(self):
        if not self.plugged:
            raise ConnectionError("there is no such camera")
        self.is_connected = self.reading = True

    def unplug(self):
        """Its thread ends, and only connecting starts another."""
        self.plugged = self.reading = False

    def read_latest(self, max_age_ms=500):
        if not self.reading:
            raise RuntimeError("read thread is not running")
        if self.age_ms > max_age_ms:
            raise TimeoutError(f"latest frame is too old: {self.age_ms} ms")
        self.frames += 1
        return np.full((self.height, self.width, 3), self.frames % 256, np.uint8)

    read = async_read = read_latest
    find_cameras = list


@CameraConfig.register_subclass("counting_depth")
@dataclass
class CountingDepthCameraConfig(CameraConfig):
    pass


class CountingDepthCamera(CountingCamera, DepthCamera):
    use_depth, use_rgb = True, True

    def read_latest_depth(self, max_age_ms=500):
        return self.read_latest(max_age_ms)[..., :1].astype(np.uint16)

    read_depth = async_read_depth = read_latest_depth


@TeleoperatorConfig.register_subclass("stick")
@dataclass
class StickConfig(TeleoperatorConfig):
    pass


class Stick(Plain, Teleoperator):
    """Gives what LeRobot's gamepad gives."""

    config_class, name = StickConfig, "stick"
    action_features = dict.fromkeys(("delta_x", "delta_y", "delta_z", "gripper"), float)
    feedback_features = send_feedback = None
    deflection, held, success = (0, 0, 0, 1), False, False

    def get_action(self):
        return dict(zip(self.action_features, self.deflection, strict=True))

    def get_teleop_events(self):
        return {TeleopEvents.IS_INTERVENTION: self.held, TeleopEvents.SUCCESS: self.success}


@RobotConfig.register_subclass("cart")
@dataclass
class CartConfig(RobotConfig):
    pass


class Cart(Plain, Robot):
    config_class, name = CartConfig, "cart"
    action_features = observation_features = dict.fromkeys(["x.vel"], float)

    def __init__(self, config):
        super().__init__(config)
        self.speeds = [0.0]

    def get_observation(self):
        return {"x.vel": self.speeds[-1]}

    def send_action(self, action):
        self.speeds.append(action["x.vel"])
        return action
