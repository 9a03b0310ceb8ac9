#!/usr/bin/env bash
# sbatch examples/train.sbatch hflnet STORE -o RUN --preset paper --protocol s0
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Compute nodes often have no network. Beforehand: hf download microsoft/resnet-50
export HF_HUB_OFFLINE=1

torchrun --standalone --nproc-per-node="${SLURM_GPUS_ON_NODE:-1}" --shutdown-timeout=100 \
    --no-python hgn train "$@" &
job=$!

# Two minutes before the limit, save and join the queue again. The same command resumes.
trap 'kill -TERM "$job"; wait "$job"; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
# scancel and preemption only save.
trap 'kill -TERM "$job"; wait "$job"; exit' TERM
wait "$job"
