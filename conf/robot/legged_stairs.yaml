# The same on stairs, with the heights around it in a feature of their own.
defaults:
  - legged
  - _self_

stairs: { height: 0.06, spread: 0.5 }
observations:
  clock: { frequency: 2 }
  height_scan: { group: heights, size: [1.0, 0.4], points: [11, 3], ahead: 0.1 }
rewards:
  track_closely: { weight: 2 }
  gait: { weight: 5, lift: 0.4 }
  bounce: { weight: -0.5 }
  tilt: { weight: -2 }
  wobble: { weight: -0.03 }
  height_error: { weight: -10 }
  pose_error: { weight: -0.1 }
  action_rate: { weight: -0.1 }
