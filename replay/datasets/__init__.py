"""LeRobot datasets: reading, writing and sampling them."""
