# The SO-101 twin grasps a 3 cm cube: 50 steps at 30 Hz, success if it ends holding it 8 cm up.
_target_: robots.so101.lift.Lift
camera: false         # true: adds observation.images.front, which needs OpenGL
camera_size: 64       # its height and width, in pixels
hide_cube: false      # true: only critics and experts read observation.environment_state
episode_steps: null   # null is the task's own
cube: { size: 0.03, mass: 0.03, colour: [0.1, 0.35, 0.9] } # metres, kilograms, RGB
cameras: {}           # these three are in docs/cameras.md
looks: {}
renderer: fast        # or opengl
# Drawn anew for each episode. 0 switches one off.
start_noise: 10.0     # each joint starts within this many degrees of the start pose
dynamics_spread: 0.2  # masses and each servo's damping, friction, inertia and torque, +/- this share
sensor_noise: 0.2     # the largest standard deviation of a reading, in degrees
action_delay: 0.05    # the longest time that a goal takes to reach the servos, in seconds
gear_wear: 1.0        # backlash and friction under load, up to this many times the bench's
servo_stiffness: [5.5, 20] # N m/rad: 6.3 at 5 V, 9.3 at 7.4 V and 18.2 for the 12 V servo
