# Ray, embedded, on this machine.
kind: local
cpus: null # all of them
