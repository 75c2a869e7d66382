# An SO-101 leader arm. The t key takes over and gives back. Keys here are those of LeRobot's config.
type: so101_leader
port: null
id: null
calibration_dir: null
