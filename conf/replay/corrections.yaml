# The steps at which a person took over, added to those of data.paths.
updates_per_round: 200 # at most; the rate limit sets the number
tables:
  demonstrations:
    sampler: uniform
    keeps: interventions
    capacity_bytes: 3e9
    shares_frames: true
    samples_per_insert: 16
    min_steps: 1
