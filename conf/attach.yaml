# The settings of `greenroom attach` and `greenroom check`. See docs/real-robots.md.
defaults:
  - _self_
  - robot: null
  - teleop: null

link:
  address: null # HOST:PORT, as the run prints it
  ca_file: null # the certificate to trust, which turns TLS on
  timeout: 2 # seconds of silence after which the link counts as lost
console: # the operator's page. See docs/console.md.
  port: null # serves it; 0 takes any free port
  host: 127.0.0.1 # 0.0.0.0 lets a tablet in
  timeout: 2 # seconds of silence after which a page counts as lost
  cert_file: null # a PEM certificate chain, which turns TLS on
  private_key_file: null # its private key, unless cert_file holds that too
checkpoint: null # run this policy instead, with no training job
device: cpu # or cuda, cuda:N, mps: where that policy runs; a job's runs on its actors.device
units: null # degrees, radians or normalized (-100..100): the policy's, if it does not record them
start: policy # episodes start where the policy's did in training; home keeps each motor's home
role: null # collect, evaluate or record; by default collect with a link and evaluate without
snapshot: latest # or best: which of a run's snapshots to evaluate
episodes: null # go to rest and leave after this many
wait: false # for Enter before each episode
rejoin: false # after a lost link, move again without the operator's word
episodes_dir: robot_episodes # every episode is saved here first
output: null # a LeRobot dataset, new or existing, to add this attachment's episodes to
dataset: null # the policy's training data, for its joint names, units and first pose
pictures: camera_check # where check saves each camera beside the twin's view
scene: null # that twin, which the console shows too, such as so101_lift_camera; by default the policy's own
seed: 0 # with no link: of the goals
task: { id: default, params: {} } # task="Pick up the cube" sets its id, which is LeRobot's task
