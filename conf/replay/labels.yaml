# Every state that the actors have visited, with the expert's action, added to those of data.paths.
updates_per_round: 200
tables:
  demonstrations:
    sampler: uniform
    keeps: labels
    remover: oldest
    capacity_bytes: 1e9
