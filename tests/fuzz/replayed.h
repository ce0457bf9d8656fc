/* What must hold for any file that `migrun sim` and `migrun diff` are given. */
#pragma once

#include "cli/snapshot/compare.h"
#include "cli/snapshot/replay.h"
#include "tests/fuzz/fuzz.h"

static inline void require_every_slice(const struct facts *facts, const struct sim_machine *machine)
{
    REQUIRE(machine->gpu_count == facts->gpu_count);
    for (size_t g = 0; g < facts->gpu_count; g++)
        for (size_t i = 0; i < MAX_SLICES; i++)
            REQUIRE(machine->gpus[g].slices[i].present == facts->gpus[g]->slices[i].present ||
                    !facts->gpus[g]->slices_listed);
}

/* It is refused with a message that names it, or is replayed whole and equals itself. */
static inline void require_replay_or_refusal(char *text)
{
    static struct sim_machine machine;
    struct facts facts;
    migrun_error error;
    migrun_status status = facts_from_text("input", text, &facts, &error);

    if (!status)
        status = machine_from_facts(&facts, NULL, &machine, &error);
    if (status) {
        REQUIRE(status == MIGRUN_ERR_INPUT && starts_with(error.message, "input: "));
    } else {
        require_every_slice(&facts, &machine);
        REQUIRE(compare_machines(&facts, &facts, false).count == 0);
        REQUIRE(compare_machines(&facts, &facts, true).count == 0);
    }
    facts_free(&facts);
}
