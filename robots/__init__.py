"""Robots, simulated and real, and the types that describe them."""
