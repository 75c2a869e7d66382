"""The link's server side: remote environments as one more actor."""
