"""Compiled gradients of PPO and SAC for MLPs on a CPU, with no autograd, no BLAS and no GIL."""
