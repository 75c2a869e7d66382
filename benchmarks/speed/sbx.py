"""SBX's PPO on a workload."""

from flax import linen
from sbx import PPO

from benchmarks.speed.peer import Job
from benchmarks.speed.sb3 import train

if __name__ == "__main__":
    job = Job.from_arguments()
    train(job, PPO, getattr(linen, job.policy["activation"]))
