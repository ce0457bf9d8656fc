/* ---- Control: the only calls that change a GPU ---- */

/*
 * An open connection to the driver, for one thread at a time. Close it before a fork. Each call is
 * one step and checks no lease; `migrun layout apply` is the safe way to a whole layout. Changes
 * need privilege and have run only against the simulator. In a build with MIGRUN_READ_ONLY they all
 * fail with MIGRUN_ERR_UNSUPPORTED. A snapshot does not follow changes: take another.
 */
typedef struct migrun_control migrun_control;

/* For a compute profile or a start: whichever is the default, or unknown. */
#define MIGRUN_CONTROL_ANY 0xFFFFFFFFU

migrun_status migrun_control_open(migrun_control **control, migrun_error *error);
void migrun_control_free(migrun_control *control);

/*
 * Reads what it takes to make a slice again: its NVML_COMPUTE_INSTANCE_PROFILE_* constant, and its
 * first compute unit within its GPU instance. It changes nothing, and works in every build.
 */
migrun_status migrun_control_read_slice(migrun_control *control, const migrun_device *slice,
                                        unsigned *profile_enum, unsigned *start,
                                        migrun_error *error);

/* Never resets the card. MIGRUN_ERR_NEEDS_RESET means that the new mode is set, but pending. */
migrun_status migrun_control_set_mig(migrun_control *control, const migrun_gpu *gpu, bool enabled,
                                     migrun_error *error);

/* `profile_enum`, `start` and `size` are as a migrun_profile gives them. */
migrun_status migrun_control_create_instance(migrun_control *control, const migrun_gpu *gpu,
                                             unsigned profile_enum, unsigned start, unsigned size,
                                             unsigned *gi, migrun_error *error);
/*
 * Makes a slice of `units` compute units. Without a `profile_enum` it is the one with most SMs.
 * The driver places it where `start` is not one of its placements, or it is older than R525.
 */
migrun_status migrun_control_create_slice(migrun_control *control, const migrun_gpu *gpu,
                                          unsigned gi, unsigned units, unsigned profile_enum,
                                          unsigned start, unsigned *ci, migrun_error *error);

/* MIGRUN_ERR_BUSY where a process runs on the slice, or a slice is left in the instance. */
migrun_status migrun_control_destroy_slice(migrun_control *control, const migrun_gpu *gpu,
                                           unsigned gi, unsigned ci, migrun_error *error);
migrun_status migrun_control_destroy_instance(migrun_control *control, const migrun_gpu *gpu,
                                              unsigned gi, migrun_error *error);
