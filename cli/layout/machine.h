/* The node's cards, read through the library. */
#pragma once

#include "cli/layout/card.h"

struct machine {
    migrun_snapshot *snapshot;
    struct card *cards;
    size_t count;
};

enum {
    MACHINE_WITH_HOLDERS = 1 << 0, /* processes and leases */
    MACHINE_WITH_SLICE_PLACES = 1 << 1,
};

/* Free it after a failure too. */
migrun_status machine_read(struct machine *machine, unsigned details, migrun_error *error);
void machine_free(struct machine *machine);

/* Warns of what the driver withheld about a card, and what follows from that. */
void card_warn(const struct card *card);
