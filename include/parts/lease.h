/* ---- Leases: one holder a slot, across processes and users ---- */

/*
 * A host-wide, advisory claim on one slot of one device. It is a kernel lock on an open file, so
 * it ends when the last process that has the descriptor closes it or dies. docs/leases.md has the
 * rules and the file protocol.
 */
typedef struct migrun_lease migrun_lease;

/* A request for slots on some devices, and its place in their queues. For one thread at a time. */
typedef struct migrun_request migrun_request;

/* Who holds a device at one moment. Immutable. */
typedef struct migrun_holders migrun_holders;

enum {
    /* Pass over devices that run a process which no lease accounts for. */
    MIGRUN_REQUEST_SKIP_BUSY = 1 << 0,
    /*
     * Ask on behalf of the node, to keep everyone else out while it is changed. An inherited lease
     * and a share that Slurm gave count as any other holder, and waiters do not come first.
     */
    MIGRUN_REQUEST_NODE = 1 << 1,
};

/* The variable that hands a lease down to child processes: see migrun_lease_token(). */
#define MIGRUN_LEASE_VARIABLE "MIGRUN_LEASE"

/*
 * Prepares to take slots on `count` devices, each divided into `per_device` slots; 1 means the
 * whole device. Nothing is taken yet. The devices' snapshot must outlive the request.
 *
 * Where this process inherited a lease on a device, it is that lease which is divided. Jobs that
 * Slurm put on one device (shard, mps) divide it each for itself. It fails where the lease folder
 * cannot be used.
 */
migrun_status migrun_request_new(const migrun_device *const *devices, size_t count,
                                 unsigned per_device, unsigned flags, migrun_request **request,
                                 migrun_error *error);

/*
 * Takes one free slot without waiting: on the device with the least memory, and a first slot on
 * every device before a second on any. Call it again for more; a request gives each slot once.
 * MIGRUN_ERR_BUSY, with a message that says who is in the way, where none is free.
 */
migrun_status migrun_request_try(migrun_request *request, migrun_lease **lease,
                                 migrun_error *error);

/*
 * As migrun_request_try(), but joins the devices' queues and waits up to `timeout` seconds
 * (negative: for ever). MIGRUN_ERR_BUSY when the time is up and MIGRUN_ERR_INTERRUPTED when a
 * signal handler ran; in both cases the request keeps its place, so call again or free it. A
 * request that is not called for a few seconds is overtaken until it is called again.
 */
migrun_status migrun_request_wait(migrun_request *request, double timeout, migrun_lease **lease,
                                  migrun_error *error);

/*
 * For event loops: a descriptor that becomes readable when migrun_request_wait() should be called
 * again, with a timeout of 0, until that gives MIGRUN_ERR_BUSY. Only the first such call spends
 * time on naming the holders. The descriptor belongs to the request.
 */
int migrun_request_fd(const migrun_request *request);

/* Leaves the queues and releases a request. Its leases stay held. Accepts NULL. */
void migrun_request_free(migrun_request *request);

/* Which of the request's devices a lease is on, as an index into their array. */
size_t migrun_lease_device_index(const migrun_lease *lease);

/* Which of its device's slots a lease is on, from 0 to per_device - 1. */
unsigned migrun_lease_slot(const migrun_lease *lease);

/* Into how many slots the device is divided: per_device, times that of an inherited lease. */
unsigned migrun_lease_per_device(const migrun_lease *lease);

/*
 * The descriptor that holds the lock. It is close-on-exec and belongs to the lease. A process that
 * is given a copy holds the lease for as long as it keeps that open.
 */
int migrun_lease_fd(const migrun_lease *lease);

/*
 * The value of MIGRUN_LEASE for child processes, so that they divide this lease instead of waiting
 * for it. It lives as long as the lease.
 */
const char *migrun_lease_token(const migrun_lease *lease);

/*
 * Notes that the holder's work on the device is over, closes the descriptor and frees the lease.
 * A lease that ends any other way is reused only once the driver shows no stray process on its
 * device. In a forked child this only drops the child's copy. Accepts NULL.
 */
void migrun_lease_release(migrun_lease *lease);

/*
 * Reads who holds a device, oldest first. It takes no lock and creates no file; a lease folder
 * that does not exist means no holders. Leases that divide another lease are not listed.
 */
migrun_status migrun_holders_read(const migrun_device *device, migrun_holders **holders,
                                  migrun_error *error);

/* Releases holders and the strings that they gave out. Accepts NULL. */
void migrun_holders_free(migrun_holders *holders);

/* How many leases are held on the device. 0 means that it is free. */
size_t migrun_holders_count(const migrun_holders *holders);

/* A holder's user name, or NULL where unknown. It is valid UTF-8 without control characters. */
const char *migrun_holders_user(const migrun_holders *holders, size_t index);

/* The start of a holder's command line, or NULL where unknown. As safe to print as the user. */
const char *migrun_holders_command(const migrun_holders *holders, size_t index);

/* The process that took the lease, as its own PID namespace numbers it. */
bool migrun_holders_pid(const migrun_holders *holders, size_t index, uint64_t *pid);

/* When the lease was taken, in seconds since 1970. */
bool migrun_holders_since(const migrun_holders *holders, size_t index, uint64_t *seconds);

/* Into how many slots a holder divides the device; 1 means that it has all of it. */
bool migrun_holders_per_device(const migrun_holders *holders, size_t index, uint64_t *count);
