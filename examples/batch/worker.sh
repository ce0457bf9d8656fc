#!/bin/sh
# A persistent worker in shell, which prints a checksum for each file.
#
#     migrun map --persistent --inputs DIR -- examples/batch/worker.sh

# Slow preparation goes here: it happens once a slot.
echo "worker $MIGRUN_SLOT is ready on $CUDA_VISIBLE_DEVICES" >&2

while IFS= read -r item <&3; do
    if cksum -- "$item"; then
        echo ok >&4
    else
        echo "fail cannot read it" >&4
    fi
done
