# An environment for RLinf, whose steps come from link clients. It goes in RLinf's
# examples/embodiment/config/env/, and docs/link.md has the lines that register it.
# For each of total_num_envs:  python -m greenroom_link Pendulum-v1 127.0.0.1:8000
env_type: greenroom_link

total_num_envs: 8
rollout_epoch: 1
max_steps_per_rollout_epoch: 200
max_episode_steps: 200 # for RLinf's own use: the clients apply the time limit
auto_reset: true
seed: 0 # not read: give each client its own --seed
ignore_terminations: false # these three can have no other value
group_size: 1
use_fixed_reset_state_ids: false
enable_offload: false
video_cfg: { save_video: false }

init_params: # what the clients send, by its names on the wire
  states: { obs: 3 } # joined in this order
  main_images: {} # such as {pixels: [224, 224, 3]}; likewise wrist_images and extra_view_images
  task_description: null # a text for every environment
  action_dim: 1

link: # the arguments of LinkVectorEnv
  port: 8000 # of the first worker; each further one takes the next. Give env.eval another, as 8100
  max_envs: 1 # on a connection; more needs auto_reset and num_action_chunks: 1
  on_lost: raise # or mask, for a worker that leaves out the rows of infos["lost"]
