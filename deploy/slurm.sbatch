#!/usr/bin/env bash
# sbatch deploy/slurm.sbatch ATLAS.zarr OUT
# This job runs the scheduler and the command. It submits the workers as jobs of their own.
#SBATCH --job-name=cccdist-main
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

# If this job is requeued, the same command resumes.
cccdist deploy slurm --workers "${WORKERS:-8}" --threads "${THREADS:-4}" --memory "${MEMORY:-8GB}" -- \
    run "$1" --cell-type cell_type --out "$2"
