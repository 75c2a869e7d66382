# Any policy that LeRobot or a plug-in registers, at LeRobot's own size. See docs/lerobot-policies.md.
_target_: policies.lerobot.adapter.LeRobotPolicy
type: ??? # such as vqbet, smolvla or pi0
observations: null # the features to read, cameras in the order fed; null is the usual ones
options: {} # any field of LeRobot's config for that type
rename: [] # [robot_name:model_name,...] for features that the model knows by another name
task: null # the sentence that it is told; null is each episode's task
