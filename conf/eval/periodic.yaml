every: 100_000 # in the budget's unit; null or 0 scores only the final policy
episodes: 10 # 0 turns evaluation off
block_size: 16 # episodes played as one batch by one evaluator
actors: 1
device: cpu # or cuda: where they run the policy
metric: return_mean # or success_rate, length_mean or one of the robot's: it ranks snapshots
better: higher # or lower
target: null # stop at the earliest snapshot whose metric reaches it
video: false # film the final policy
video_every: null # and the snapshots at this interval
video_episodes: 1 # the first so many, one after the other in each video
robot_episodes: 10 # that an attached robot plays with each snapshot it scores, and with the final one
robot: null # a robot to be scored on, if not the one trained on
