_target_: robots.gym.GymRobot
id: ??? # a Gymnasium id, or module:ID for a task of your own
kwargs: {} # for gymnasium.make
max_episode_steps: null # the task's own limit, or else 1,000
privileged: [] # keys of a Dict observation that only the critic sees
# These are not set here, so that a subclass need not take them:
# wrappers: [] # [{_target_: gymnasium.wrappers.NAME, SETTING: VALUE}], innermost first
# info: [] # keys of `info` to log as metrics; a.b is info["a"]["b"]
# fps: null # the task's control_hz, control_freq, 1 / dt or render_fps
# version: 2 # 1 reads spaces, rewards and the rate as the runs in format 1 did
