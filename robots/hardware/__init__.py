"""Real robots: LeRobot's drivers, and the rules that every goal passes on its way to them."""
