# One Slurm job for each cell or shard, with one GPU. Override any of these as hydra.launcher.NAME.
defaults:
  - slurm_cpu

partition: gpu
gres: gpu:1
cpus_per_task: 8
mem_gb: 32
timeout_min: 240
array_parallelism: 16
