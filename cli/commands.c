#include "cli/command.h"

#define COMMANDS(X)                                                                                \
    X(list)                                                                                        \
    X(doctor) X(run) X(each) X(map) X(status) X(top) X(metrics) X(slurm) X(layout) X(snapshot)     \
        X(diff) X(sim)

#define X(name)                                                                                    \
    __attribute__((weak)) const struct command name##_command = {#name, .summary = "not built"};
COMMANDS(X)
#undef X

#define X(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(X) NULL};
#undef X

const struct command migrun_command = {
    .name = "migrun",
    .summary = "use every GPU slice you were given",
    .description = "Finds the MIG slices and whole GPUs that you may use, names and sizes them\n"
                   "correctly, and runs work on all of them.\n",
    .examples = "# See what you were given\n"
                "migrun list\n"
                "# Work through files on every slice\n"
                "migrun map -- python infer.py {} ::: inputs/*.jpg\n"
                "# Try it without a GPU\n"
                "migrun sim h100=3g.40gb,2g.20gb,1g.10gb:2 -- migrun list\n",
    .subcommands = commands,
};
