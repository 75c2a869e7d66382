#!/bin/bash
# One run on four nodes, which saves and queues itself again shortly before each time limit.
#   sbatch --time=4:00:00 slurm.sbatch +exp=halfcheetah rollout.envs=256
#SBATCH --nodes=4 --exclusive --requeue --open-mode=append --signal=B:USR1@120

export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(openssl rand -hex 32)
head=$(hostname) others=$((SLURM_JOB_NUM_NODES - 1))
ray start --head --disable-usage-stats
if ((others)); then
    srun --nodes=$others --ntasks=$others --exclude="$head" ray start --address="$head:6379" --block &
fi

run=runs/$SLURM_JOB_ID # a job keeps its id when it is queued again
if [[ -e $run/config.yaml ]]; then start=("resume=$run"); else start=("$@" "run_dir=$run"); fi
greenroom "${start[@]}" cluster=existing &
trainer=$!

# Slurm queues a job again after a preemption or a node's failure, but not at its time limit.
trap 'out_of_time=1; kill -TERM $trainer' USR1
trap 'kill -TERM $trainer' TERM
while kill -0 $trainer 2>/dev/null; do wait $trainer; done # a signal cuts `wait` short
wait $trainer
status=$?
if [[ $out_of_time && $status != 0 ]]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
