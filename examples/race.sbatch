#!/bin/bash
# A race as a Slurm job: sbatch examples/race.sbatch benchmarks.toml
# It saves itself before the time limit and queues itself again. Any further words go to `deadheat run`.
#SBATCH --job-name=deadheat
#SBATCH --nodes=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# If your cluster needs it: module load apptainer

out=runs/job-$SLURM_JOB_ID # A job keeps its number when it is queued again.
most_restarts=5            # A launch that is longer than the time limit would never finish.

resume=()
[[ -e $out/run.json ]] && resume=(--resume)
deadheat run "$@" --out "$out" "${resume[@]}" &
race=$!

save_and_requeue() {
    kill -TERM $race
    wait $race
    code=$?
    if ((code == 130 && ${SLURM_RESTART_COUNT:-0} < most_restarts)); then
        scontrol requeue "$SLURM_JOB_ID"
    fi
    exit $code
}
trap save_and_requeue USR1
trap 'wait $race; exit' TERM # When the job is cancelled or preempted, deadheat gets this signal too, and saves.
wait $race
