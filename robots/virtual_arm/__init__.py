"""The SO-101 twin behind a pseudo-terminal that speaks its servos' protocol."""
