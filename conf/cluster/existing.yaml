# A running Ray cluster. Its token is in RAY_AUTH_TOKEN or in Ray's token file.
kind: existing
address: auto # or the head's host:port
modules: [] # files and packages to ship, beyond your own that the config imports
