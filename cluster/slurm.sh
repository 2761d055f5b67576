#!/usr/bin/env bash
# sbatch cluster/slurm.sh run 7b-opd-rl --pairs pairs.csv --votes votes.csv --out runs/first
# One node, on which sc-ray starts and stops its own Ray. Before the time limit the job queues itself again,
# and the run then resumes from its last checkpoint.
#SBATCH --nodes=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=512G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

requeue() {
    kill -TERM "$command"
    wait "$command" || scontrol requeue "$SLURM_JOB_ID"
    exit
}

sc-ray "$@" &
command=$!
trap requeue USR1
wait "$command"
