"""Many runs from one command: side by side, resumable, and searched with Optuna."""
