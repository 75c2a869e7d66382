"""What `check` and `attach` verify of a real robot and its units, with nothing moving."""
