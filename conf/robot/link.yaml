# Environments that link clients bring. Give an id, or else the sizes below it.
_target_: robots.remote.RemoteRobot
id: null # a Gymnasium id, or module:ID; only its spaces are used here
kwargs: {} # for gymnasium.make
states: {} # name: size, as in {obs: 3}
images: {} # name: [height, width, channels]
action_low: [] # continuous actions: a bound for each element
action_high: []
action_choices: [] # discrete actions: how many choices each element has
fps: null
