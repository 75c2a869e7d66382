"""Compiled gradients of PPO and SAC for MLPs on a CPU, with no autograd, no BLAS and no GIL.

numba's cache of one file does not see a change to another: delete `__pycache__` after one.
"""
