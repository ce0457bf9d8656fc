/* A plan, for people and as JSON. */
#pragma once

#include "cli/layout/machine.h"
#include "cli/layout/plan.h"

#include <jansson.h>

/* "GPU 0  NVIDIA H100 80GB HBM3". */
void print_card_heading(const struct card *card);
/* Draws each card before and after, and lists what is kept, destroyed and created. */
void print_plan(const struct plan *plan);
/* Says why the plan cannot be carried out, on stderr. Returns the exit status, 0 if it can. */
int report_obstacles(const struct plan *plan);
/* Warns of cards that the goal leaves out, and of indices that it names in vain. */
void warn_of_gaps(const struct goal *goal, const struct machine *machine, const struct plan *plan);

/* {"schema": 1, "simulated": ...}, to which a command adds its own. */
json_t *machine_json(const struct machine *machine);
/* A card's index, UUID, name and modes. */
json_t *card_json(const struct card *card);
json_t *plan_json(const struct machine *machine, const struct plan *plan);
