"""LeRobot's ACT and diffusion policies behind our interface."""
