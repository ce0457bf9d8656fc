/* What run, each and map have in common: options, the command, and slots with their leases. */
#ifndef CLI_WORK_WORK_H
#define CLI_WORK_WORK_H

#include <stdbool.h>
#include <stdint.h>

#include "cli/work/slot.h"
#include "cli/work/template.h"
#include "cli/work/words.h"
#include "include/migrun.h"

enum { WORK_MAX_SLOTS = 4096 };

/* Filled by the option groups below. Start from WORK_OPTIONS_DEFAULT. */
struct work_options {
    uint64_t per_device;
    bool skip_busy;
    bool shell;
    bool no_expand;
    bool dry_run;
    int64_t grace_ms;
    /* also --env, --bind, --net-devices, --port */
};

#define WORK_OPTIONS_DEFAULT {.per_device = 1, .grace_ms = 5000}

/* The option groups follow as soon as cli/command.h exists. */

struct work {
    const struct work_options *options;
    struct template_scope scope; /* for compiling further templates */
    struct template *command;
    struct slot *slots; /* all of them, taken or not */
    size_t slot_count;
    struct work_private *private;
};

/*
 * Compiles the command (with --shell and --no-expand) and --env. `scope` gives the task names and
 * columns, or is NULL. Whatever the result, end with work_free().
 */
migrun_status work_compile(struct work *work, const struct work_options *options, char *const *argv,
                           const struct template_scope *scope, migrun_error *error);

/* Compiles a further text or script in work->scope. It is freed with the work. */
migrun_status work_compile_text(struct work *work, const char *text, struct template **template,
                                migrun_error *error);
migrun_status work_compile_shell(struct work *work, const char *script, struct template **template,
                                 migrun_error *error);

/* Whether the command or an --env uses a task name or a column. */
bool work_uses(const struct work *work, size_t name);

/* Fails, saying why, where the command's program has a fixed name and cannot be run. */
migrun_status work_check_program(const struct work *work, migrun_error *error);

/*
 * Lays out the slots of a selection, which must outlive the work: memory, CPUs, adapters, ports and
 * variables. It takes no lease. Call it after compiling, which tells it what the slots must know.
 */
migrun_status work_plan(struct work *work, const migrun_selection *selection, migrun_error *error);

/*
 * Takes the lease of one more slot, or gives MIGRUN_BUSY with a message that names the holders. It
 * never blocks. With `queue`, a busy result leaves the work in the devices' queues: call again,
 * until it is busy again, whenever work_queue_fd() is readable.
 */
migrun_status work_take(struct work *work, bool queue, struct slot **slot, migrun_error *error);
int work_queue_fd(const struct work *work);

/* Stops waiting for more slots and closes work_queue_fd(). */
void work_leave_queue(struct work *work);

/* Gives a slot's lease back for good. Close its keeper first. */
void work_release(struct slot *slot);

/* Appends a task's command to `argv`, and its slot's variables and --env to `env`. */
void work_expand(const struct work *work, const struct slot *slot, const struct task_value *values,
                 struct words *argv, struct words *env);

/* For --dry-run: prints variables and a command on stdout, as one line that sh would accept. */
void work_print(const struct words *argv, const struct words *env);

/* Releases the leases and everything else. Free the supervisor first. */
void work_free(struct work *work);

#endif
