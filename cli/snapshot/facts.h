/*
 * What a file says about a machine, and nothing that it does not say.
 *
 *     paste    -> facts -> simulated machine
 *     snapshot -> facts -> diff
 */
#pragma once

#include "common/buf.h"
#include "common/error.h"
#include "common/models.h"

enum {
    FACT_TEXT_SIZE = 96,
    MAX_SLICES = 8, /* MIG indices on one card, and also its GPU instances */
};

/* Of JSON or XML: far more than 64 GPUs need, and few enough to be read at once. */
#define LIMIT_VALUES 1000000

struct fact {
    bool known;
    size_t line; /* of the paste; 0 in a snapshot */
    uint64_t number;
    char text[FACT_TEXT_SIZE];
};

enum gpu_field {
    GPU_INDEX,
    GPU_UUID,
    GPU_NAME, /* nvidia-smi's table cuts long ones, and ends them in "..." */
    GPU_PCI,
    GPU_PCI_ID,
    GPU_SUBSYSTEM_ID,
    GPU_MINOR,
    GPU_MEMORY,
    GPU_MEMORY_USED,
    GPU_SMS,
    GPU_MIG,
    GPU_MIG_PENDING,
    GPU_FIELDS
};

enum slice_field {
    SLICE_UUID,
    SLICE_PROFILE,
    SLICE_GI,
    SLICE_CI,
    SLICE_MEMORY,
    SLICE_MEMORY_USED,
    SLICE_SMS,
    /* The engines of its GPU instance, in the order of nvidia-smi's table. */
    SLICE_COPY_ENGINES,
    SLICE_ENCODERS,
    SLICE_DECODERS,
    SLICE_OFA_ENGINES,
    SLICE_JPEG_ENGINES,
    SLICE_FIELDS
};

enum instance_field {
    INSTANCE_GI,
    INSTANCE_PROFILE,
    INSTANCE_START,
    INSTANCE_SIZE,
    INSTANCE_FIELDS
};

enum field_type {
    FIELD_TEXT,
    FIELD_NUMBER,
    FIELD_BYTES,
};

enum field_role {
    FIELD_SHAPE,    /* the same on machines that were built alike */
    FIELD_IDENTITY, /* tells such machines apart */
    FIELD_USAGE,    /* changes from one moment to the next */
};

/* These tables drive the merging of pastes, the reading of snapshots and diff. */
struct field {
    const char *key; /* in a snapshot */
    const char *label;
    enum field_type type;
    enum field_role role;
};

extern const struct field driver_field;
extern const struct field gpu_fields[GPU_FIELDS];
extern const struct field slice_fields[SLICE_FIELDS];
extern const struct field instance_fields[INSTANCE_FIELDS];

struct slice_facts {
    bool present;
    bool unnamed; /* a snapshot's profile was worked out, since the driver gave none */
    size_t line;
    struct fact fact[SLICE_FIELDS];
};

struct instance_facts {
    struct fact fact[INSTANCE_FIELDS];
};

struct gpu_facts {
    size_t line;
    struct fact fact[GPU_FIELDS];
    struct fact error; /* its code */
    bool memory_refused;

    bool slices_listed; /* so that one that is not here does not exist */
    size_t slices_line;
    struct slice_facts slices[MAX_SLICES]; /* by MIG index */

    bool instances_listed;
    size_t instance_count;
    struct instance_facts instances[MAX_SLICES];

    bool profiles_from_model; /* wholly or in part, as the snapshot says */
    size_t profile_count;
    struct model_profile profiles[MODEL_MAX_PROFILES];
    uint8_t links[LIMIT_GPUS];
};

struct facts {
    const char *name; /* of the file, for messages */
    bool exact;       /* a snapshot: what it leaves out, the driver refused */
    struct fact driver;
    char *origin; /* of a snapshot of a simulated machine */
    char *topology_xml;
    size_t gpu_count;
    struct gpu_facts *gpus[LIMIT_GPUS]; /* in order of index, once read */
    size_t warning_count;
    char **warnings;
};

/* Reads a snapshot or a paste, and changes `text` on the way. Free `facts` after a failure too. */
migrun_status facts_from_text(const char *name, char *text, struct facts *facts,
                              migrun_error *error);
/* The same from a file; "-" is standard input. */
migrun_status facts_from_file(const char *path, struct facts *facts, migrun_error *error);
void facts_say_warnings(const struct facts *facts);
void facts_free(struct facts *facts);

#define SAME_MOMENT "; the outputs in one file must come from one machine in one state"

/* Messages start with the file's name and, unless it is 0, the line. */
void facts_warn(struct facts *facts, size_t line, const char *format, ...) PRINTF_LIKE(3);
void facts_locate(const struct facts *facts, size_t line, migrun_error *error);
#define facts_fail(facts, line, error, ...)                                                        \
    (error_set(error, MIGRUN_ERR_INPUT, __VA_ARGS__), facts_locate(facts, line, error),            \
     MIGRUN_ERR_INPUT)

/* Adds an empty GPU, within the limit. */
migrun_status facts_add_gpu(struct facts *facts, size_t line, struct gpu_facts **gpu,
                            migrun_error *error);
/* Refuses facts that no machine could show, such as one UUID on two devices. */
migrun_status facts_check(const struct facts *facts, migrun_error *error);

struct fact number_fact(uint64_t number, size_t line);
struct fact text_fact(const char *text, size_t line);
bool fact_is(const struct fact *fact, const char *text);
/* Whether both are known and say the same. */
bool facts_match(const struct fact *a, const struct fact *b);
/* Whether both are known and cannot both be true. A name that was cut agrees with the whole. */
bool facts_differ(const struct fact *a, const struct fact *b);
/* How much of a name that ends in "..." is real; 0 if it was not cut. */
size_t cut_name_length(const char *name);
/* For people. The result lasts as long as the expression that it stands in. */
struct fact fact_shown(const struct field *field, const struct fact *fact);

/* A bit for each MIG index in use. */
unsigned gpu_slice_set(const struct gpu_facts *gpu);
const struct instance_facts *gpu_find_instance(const struct gpu_facts *gpu, const struct fact *gi);

/* "00000000:1B:00.0" at the start of `text`, as sysfs spells it; unknown if it is not there. */
struct fact pci_fact(const char *text, size_t line);
/* Unknown unless `text` is all of a version, such as "535.104.05". */
struct fact driver_fact(const char *text, size_t line);
