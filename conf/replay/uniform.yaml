# Off-policy learning from a replay buffer of the most recent steps.
updates_per_round: 1024 # at most; the rate limit sets the number
hindsight: false # give drawn steps goals that their episode went on to achieve; see docs/sac.md
hindsight_share: 0.8 # of the steps
tables:
  transitions:
    sampler: uniform
    remover: oldest
    capacity_bytes: 1e9
    shares_frames: true
    samples_per_insert: 128
    min_steps: 1000
  demonstrations: # the steps at which a person took over, added to those of data.paths
    sampler: uniform
    keeps: interventions
    capacity_bytes: 1e9
    shares_frames: true
