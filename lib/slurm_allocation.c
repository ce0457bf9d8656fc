#include "lib/slurm_allocation.h"

#include "common/error.h"

#include <stdlib.h>

migrun_status slurm_allocation_read(const migrun_snapshot *snapshot,
                                    struct slurm_allocation *allocation, migrun_error *error)
{
    (void)snapshot;
    *allocation = (struct slurm_allocation){.in_job = getenv("SLURM_JOB_ID") != NULL};
    if (allocation->in_job)
        return fail(error, MIGRUN_ERR_NO_DEVICE, "cannot tell which devices this Slurm job holds");
    return MIGRUN_OK;
}

void slurm_allocation_free(struct slurm_allocation *allocation)
{
    free(allocation->devices);
    free(allocation->numbered);
}
