"""An exported walking policy in plain MuJoCo, as a robot's own controller would run it.

usage: python plain_mujoco.py POLICY.onnx MODEL.xml [EPISODES]

It needs mujoco and onnxruntime, and nothing of Greenroom's. The file keeps its collisions, solver,
friction and joint damping. Only the actuators' stiffness and damping are set, from the export.
"""

import json
import sys

import mujoco
import numpy as np
import onnxruntime

STATE = "observation.state"


class Controller:
    def __init__(self, policy: str, model: mujoco.MjModel) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(policy, options)
        spec = json.loads(self.session.get_modelmeta().custom_metadata_map["greenroom.spec"])
        self.setup, self.period = spec["setup"], 1 / spec["fps"]
        joints = [model.joint(name).id for name in self.setup["joints"]]
        self.angles, self.speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.actuators = [model.actuator_trnid[:, 0].tolist().index(joint) for joint in joints]
        self.limits = np.where(model.jnt_limited[joints], model.jnt_range[joints].T, [[-9], [9]])
        gains = zip(self.actuators, self.setup["stiffness"], self.setup["damping"], strict=True)
        for index, stiffness, damping in gains:
            servo = model.actuator(index)
            if not servo.biastype and servo.ctrllimited:  # a motor, whose control was its torque
                servo.forcelimited, servo.forcerange = True, servo.ctrlrange
            servo.biastype, servo.ctrllimited = mujoco.mjtBias.mjBIAS_AFFINE, False
            servo.gainprm[0], servo.biasprm[:3] = stiffness, (0, -stiffness, -damping)
        self.reset()

    def reset(self) -> None:
        self.seconds, self.action = 0.0, np.array(self.setup["pose"])
        self.memory = {
            given.name: np.zeros((1, given.shape[1]), np.float32)
            for given in self.session.get_inputs()
            if given.name == "memory"
        }

    def control(self, data: mujoco.MjData, command: np.ndarray) -> None:
        """It reads the joints' encoders, a gyroscope and the direction of gravity."""
        terms = [term for term in self.setup["observations"].values() if term["feature"] == STATE]
        phase = 2 * np.pi * self.seconds * self.setup["observations"]["clock"]["frequency"]
        readings = {
            "joint_position": data.qpos[self.angles],
            "joint_velocity": data.qvel[self.speeds],
            "base_angular_velocity": data.qvel[3:6],
            "gravity": -rotation(data)[2],
            "last_action": self.action,
            "command": command,
            "clock": np.array([np.sin(phase), np.cos(phase)]) * command.any(),
        }
        state = np.concatenate([term["scale"] * readings[term["term"]] for term in terms])
        action, *memory = self.session.run(None, {STATE: np.float32([state]), **self.memory})
        self.action, self.memory = action[0], dict(zip(self.memory, memory, strict=True))
        data.ctrl[self.actuators] = self.action.clip(*self.limits)
        self.seconds += self.period


def rotation(data: mujoco.MjData) -> np.ndarray:
    """Of the base, which is the first body with a free joint."""
    matrix = np.empty(9)
    mujoco.mju_quat2Mat(matrix, data.qpos[3:7])
    return matrix.reshape(3, 3)


def play(policy: str, path: str, episodes: int = 100) -> dict[str, float]:
    """Episodes of 20 s, with a new command every 5 s and a push every 3 s."""
    model = mujoco.MjModel.from_xml_path(path)
    controller, rng = Controller(policy, model), np.random.default_rng(0)
    height, rate = controller.setup["height"], round(1 / controller.period)
    errors, speeds, falls = [], [], 0
    for _ in range(episodes):
        data = mujoco.MjData(model)
        data.qpos[2], data.qpos[controller.angles] = height, controller.setup["pose"]
        controller.reset()
        for step in range(20 * rate):
            if step % (5 * rate) == 0:
                command = rng.uniform(-1, 1, 3) * (1, 0.5, 1) * (rng.random() > 0.08)
            if (step + 1) % (3 * rate) == 0:
                data.qvel[:2] += rng.uniform(-0.5, 0.5, 2)
            controller.control(data, command)
            mujoco.mj_step(model, data, round(controller.period / model.opt.timestep))
            errors.append(np.hypot(*(command - data.qvel[:3] @ rotation(data))[:2]))
            speeds.append(np.hypot(*command[:2]))
            if rotation(data)[2, 2] < np.cos(1) or data.qpos[2] < 0.45 * height:
                falls += 1
                break
    means = {"velocity_error": float(np.mean(errors)), "command_speed": float(np.mean(speeds))}
    return {"stayed_up": 1 - falls / episodes, **means}


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print(json.dumps(play(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))))
