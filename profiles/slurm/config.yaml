# A Slurm cluster. Use it with `snakemake --profile slurm` on a login node.

# ---- Your site: account, partitions and GPU type ----
default-resources:
  slurm_partition: cpu
  # slurm_account: my_project
set-resources:
  embed: &gpu
    slurm_partition: gpu
    gpu: 1
    # gpu_model: h100
  # ---- Nothing below needs to change ----
  explain_verifier: *gpu
  corrupt: *gpu
  estimate_ages: *gpu
  predict: *gpu
  explain_classifiers: *gpu
  attribute: *gpu
  train_classifiers: *gpu
  train_verifier:
    <<: *gpu
    nodes: 1
    # gpu: 4  # trains through torchrun, at the same total batch

executor: slurm
jobs: 50
local-cores: 4
scheduler: greedy
retries: 2
rerun-incomplete: true
keep-going: true
latency-wait: 60
# sacct reports a cancelled job in a form that leaves Snakemake waiting.
slurm-status-command: squeue
