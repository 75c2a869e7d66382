# Off-policy learning from a replay buffer of the most recent steps.
updates_per_round: 1024 # at most; the rate limit sets the number
tables:
  transitions:
    sampler: uniform
    remover: oldest
    capacity_bytes: 1e9
    samples_per_insert: 128
    min_steps: 1000
  demonstrations: # the steps at which a person took over, added to those of data.paths
    sampler: uniform
    keeps: interventions
    capacity_bytes: 1e9
