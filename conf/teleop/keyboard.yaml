# LeRobot's keyboard (needs pynput and X11): arrows and Shift move the tool, Ctrl works the gripper.
type: keyboard_ee
use_gripper: true
