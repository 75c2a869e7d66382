# Cloning from a table that grows by an expert's labels. Give expert=NAME or expert_from=RUN.
defaults:
  - bc
  - override /replay@_global_.replay: labels
  - _self_

lag: 0 # labels are dear, so none is spent on the states of an older policy
update_normalisers: true # the states visited are not those of any demonstrations
noise: 0.05 # the actors should visit the states that the finished policy will
