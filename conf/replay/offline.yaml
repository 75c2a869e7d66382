# Learning from demonstrations alone: no rollouts are made, and the budget is total_updates.
updates_per_round: 100 # at most; fewer where they would not fit in round_bytes
hindsight: false # for SAC; see docs/sac.md
hindsight_share: 0.8
tables: {}
