"""The link between an environment and a trainer."""
