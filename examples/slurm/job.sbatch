#!/bin/sh
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:1g.10gb:3
#SBATCH --time=4:00:00

# Each node takes its part of inputs/, and runs one program on each of its three slices. Put your
# own program in place of gzip. If the time limit comes first, submit this again.
srun migrun map --shard auto --inputs inputs --state job.state \
    --stdout 'outputs/{base}.gz' -- gzip -c {}
