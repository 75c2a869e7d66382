"""From a config to what each worker is told, with all that can be refused beforehand."""
