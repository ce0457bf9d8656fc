/* One card of a replay, while it is being built. */
#pragma once

#include "cli/snapshot/facts.h"
#include "sim/machine.h"

struct card {
    struct facts *file;
    const struct gpu_facts *facts;
    const struct model *model; /* NULL: not one that migrun knows */
    struct sim_gpu *gpu;
    migrun_error *error;
};

/* Adds its GPU instances and slices. */
migrun_status card_partition(struct card *card);
