/* ---- Activity: how busy each device is ---- */

/* Figures for the devices of one snapshot. It points into that: free the snapshot last. */
typedef struct migrun_activity migrun_activity;

typedef enum migrun_activity_kind {
    /* The share of time in which an SM had work, averaged over the SMs. Hopper and later. */
    MIGRUN_ACTIVITY_SM = 0,
    /* The share of the memory bandwidth that was used. Hopper and later. */
    MIGRUN_ACTIVITY_MEMORY = 1,
    /* The share of time in which any kernel ran: nvidia-smi's GPU-Util. Whole GPUs only. */
    MIGRUN_ACTIVITY_UTILIZATION = 2,
} migrun_activity_kind;

/* The time to measure over must be longer than the first, by NVML's rule, and at most the second.
 */
#define MIGRUN_ACTIVITY_MIN_SECONDS 0.1
#define MIGRUN_ACTIVITY_MAX_SECONDS 3600

/*
 * Reads the GPUs' performance counters (GPM) twice, `seconds` apart. It waits only if some device
 * has such counters, and a signal does not end the wait. A device that refuses, or is gone, has
 * unknown figures and spoils no other's.
 */
migrun_status migrun_activity_measure(const migrun_snapshot *snapshot, double seconds,
                                      migrun_activity **activity, migrun_error *error);
void migrun_activity_free(migrun_activity *activity);

/* From 0 to 1. Slices of one GPU instance each report the figure of all of it. */
bool migrun_activity_ratio(const migrun_activity *activity, const migrun_device *device,
                           migrun_activity_kind kind, double *ratio);
