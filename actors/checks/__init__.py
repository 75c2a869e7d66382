"""What `check` and `attach` verify of a policy or a recording against a real robot."""
