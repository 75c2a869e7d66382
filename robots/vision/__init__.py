"""Simulated cameras: a batched ray caster, and what each episode draws of a scene's looks."""
