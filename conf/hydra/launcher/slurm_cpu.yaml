# One Slurm job for each cell, on a CPU partition. Override any of these as hydra.launcher.NAME.
defaults:
  - submitit_slurm

partition: cpu
cpus_per_task: 2
mem_gb: 8
timeout_min: 120
array_parallelism: 64
setup:
  - export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
