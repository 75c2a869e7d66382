"""From words on a command line to typed settings."""
