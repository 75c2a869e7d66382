_target_: reinforce.Reinforce
lr: 0.01
