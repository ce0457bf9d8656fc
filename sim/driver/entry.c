#include "sim/driver/entry.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    HANG_CHECK_NANOSECONDS = 50 * 1000 * 1000
};

static struct sim_link machine;
static struct sim_call_faults own_faults; /* guarded by the machine's lock */

static void read_own_faults(void)
{
    const char *text = getenv("MIGRUN_SIM_FAULTS");

    while (text && *text) {
        size_t length = strcspn(text, ",");

        if (own_faults.count < SIM_MAX_CALL_FAULTS &&
            sim_call_fault_parse(text, length, &own_faults.list[own_faults.count]))
            own_faults.count++;
        else
            dprintf(STDERR_FILENO, "migrun sim: MIGRUN_SIM_FAULTS: ignoring '%.*s'\n", (int)length,
                    text);
        text += length + (text[length] == ',');
    }
}

static void attach(void)
{
    char folder[PATH_MAX];
    Dl_info self;

    if (!dladdr(&machine, &self) ||
        snprintf(folder, sizeof folder, "%s", self.dli_fname) >= (int)sizeof folder)
        return;
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(folder, '/');

        if (!slash)
            return;
        *slash = '\0';
    }
    if (sim_state_open(folder, &machine) == 0)
        read_own_faults();
}

const struct sim_link *driver_link(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, attach);
    return machine.state ? &machine : NULL;
}

static void trace(const char *function)
{
    const char *path = secure_getenv("MIGRUN_SIM_TRACE");
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;

    if (fd < 0)
        return;
    dprintf(fd, "%s\n", function);
    close(fd);
}

/* Lets the other processes go on meanwhile. */
static void hang_until_cleared(const struct sim_link *link)
{
    uint32_t clearings = link->state->conditions.clearings;

    while (link->state->conditions.clearings == clearings) {
        sim_state_unlock(link);
        nanosleep(&(struct timespec){.tv_nsec = HANG_CHECK_NANOSECONDS}, NULL);
        sim_state_lock(link);
    }
}

int driver_enter(const struct sim_link *link, const char *function)
{
    trace(function);
    sim_state_lock(link);

    const struct sim_call_fault *own = sim_call_faults_count(&own_faults, function);
    const struct sim_call_fault *shared =
        sim_call_faults_count(&link->state->conditions.faults, function);
    const struct sim_call_fault *fault = own ? own : shared;

    if (!fault)
        return 0;
    if (fault->kind == SIM_FAULT_FAIL)
        return fault->code;
    if (fault->kind == SIM_FAULT_KILL) {
        sim_state_unlock(link);
        raise(SIGKILL);
    }
    hang_until_cleared(link);
    return 0;
}
