/*
 * A task in the foreground shares the launcher's process group, so a signal to that group, or to a
 * whole job, reaches both. Nothing in a signal tells how widely it was sent. The witness is a
 * sibling of the task, in the same group, that only collects signals: what reached it is not passed
 * on a second time.
 */
#pragma once

#include "cli/work/slot.h"

#include <stdbool.h>
#include <sys/types.h>

struct witness {
    pid_t pid; /* 0 where there is none */
    int socket;
};

/*
 * For a keeper, which blocks all signals. Call it after the task has started, so that the witness
 * hears nothing that the task missed. `group` is as in struct spawner. After a failure there is no
 * witness.
 */
void witness_open(struct witness *witness, pid_t group, const struct slot *slot);

/* Whether that process sent the signal to the witness too. Each one counts once. */
bool witness_heard(struct witness *witness, int signal, pid_t sender);

/* Ends the witness, unless it has been reaped, and waits for it. */
void witness_close(struct witness *witness);
