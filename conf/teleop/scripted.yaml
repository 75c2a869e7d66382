# In place of a person at a virtual arm that has a scene. See docs/improving.md.
type: scripted
folder: null # the virtual arm's
expert: { _target_: robots.so101.lift_expert.LiftExpert, pace: 0.6, tolerant: true }
operator: {} # when it takes over, as a run's `operator`
noise: 0.0 # of its hand, where a joint's largest step is 1
