# Two SO-101 leader arms, for robot=bi_so101. They were calibrated as ID_left and ID_right.
type: bi_so_leader
id: null
calibration_dir: null
left_arm_config: { port: null }
right_arm_config: { port: null }
