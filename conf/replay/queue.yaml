# On-policy learning: each rollout is used in one round.
updates_per_round: 1
tables:
  rollouts:
    sampler: queue
    remover: none
    capacity_bytes: 4e9
