# Everything in one process, without Ray: for debuggers and profilers.
kind: inline
