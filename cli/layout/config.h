/* What is asked of the cards: one label of a mig-parted config, --want, or a checkpoint. */
#pragma once

#include "cli/layout/card.h"
#include "cli/layout/document.h"

/* So many slices of one name. */
struct wish {
    struct profile_name name;
    unsigned count;
    size_t line;
};

struct filter {
    uint32_t id;
    uint32_t subsystem_id; /* 0: any */
};

/* An instance of a checkpoint. */
struct placed {
    unsigned number, start, size;
    unsigned slice_numbers[CARD_MAX_UNITS];
    size_t slice_count;
    size_t line;
};

struct entry {
    size_t line;
    bool enabled;

    /* From a config or --want. */
    bool all_gpus;
    uint64_t gpus; /* a bit for each index */
    struct filter *filters;
    size_t filter_count;
    struct wish *wishes;
    size_t wish_count;

    /* From a checkpoint. */
    char *uuid;
    struct placed *placed;
    size_t placed_count;
};

/* Start with {0}, and free it after a failure too. The last entry that covers a card counts. */
struct config {
    const char *source; /* the file's name, or "--want" */
    char *label;        /* NULL without one */
    struct entry *entries;
    size_t count;
};

/* Checks every label, and keeps the one named; NULL will do where there is only one. */
migrun_status config_from_document(struct config *config, struct document *document,
                                   const struct node *roots, const char *label,
                                   migrun_error *error);
migrun_status config_read(struct config *config, const char *path, const char *label,
                          migrun_error *error);
/* "3g.40gb,1g.10gb:2", "empty" or "off", for the GPUs with a bit in `gpus`; 0 means all. */
migrun_status config_from_want(struct config *config, const char *want, uint64_t gpus,
                               migrun_error *error);
void config_free(struct config *config);

/* Reads a profile's name in any tool's spelling, or says what is wrong with it. */
migrun_status wish_parse_name(struct wish *wish, const char *text, migrun_error *error);

/* Also true where the card could not be read well enough to rule it out. */
bool entry_covers(const struct entry *entry, const struct card *card);
