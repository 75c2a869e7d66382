_target_: robots.gym.GymRobot
id: ??? # a Gymnasium id, or module:ID for a task of your own
kwargs: {} # for gymnasium.make
max_episode_steps: null # the task's own limit, or else 1,000
privileged: [] # keys of a Dict observation that only the critic sees
wrappers: [] # [{_target_: gymnasium.wrappers.NAME, SETTING: VALUE}], innermost first
info: [] # keys of `info` to log as metrics; a.b is info["a"]["b"]
