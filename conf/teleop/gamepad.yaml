# LeRobot's gamepad (needs pygame): the sticks move the tool while its intervention button is held.
type: gamepad
use_gripper: true
