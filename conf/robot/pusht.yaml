# gym-pusht (pip install gym-pusht), with the feature names of LeRobot's PushT datasets.
defaults:
  - gym
  - _self_

id: gym_pusht:gym_pusht/PushT-v0
kwargs:
  obs_type: environment_state_agent_pos # or pixels_agent_pos
