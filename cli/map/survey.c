#include "cli/map/survey.h"

#include "cli/alloc.h"
#include "common/units.h"

#include <stdlib.h>

struct surveyor {
    struct survey *survey;
    bool *done; /* by item */
    size_t marked;
    uint64_t done_count;
    uint64_t absent;
    uint64_t then_serial;
};

size_t surveyed_device_of(const struct surveyed_run *run, uint64_t number)
{
    return number < run->device_count ? run->devices[number] : UNKNOWN_DEVICE;
}

static struct surveyed_run *current_run(struct survey *survey, const struct replay *replay,
                                        uint64_t time)
{
    if (!survey->run_count || survey->runs[survey->run_count - 1].number != replay->run)
        APPEND(survey->runs, survey->run_count) = (struct surveyed_run){
            replay->run, xstrdup(""), .shard = WHOLE_SHARD, .began = time, .alive = replay->alive,
            .status = -1};
    struct surveyed_run *run = &survey->runs[survey->run_count - 1];
    uint64_t seen = run->alive && survey->now > time ? survey->now : time;
    run->ended = seen > run->ended ? seen : run->ended;
    return run;
}

static void replace_text(char **field, const char *text)
{
    free(*field);
    *field = text ? xstrdup(text) : NULL;
}

static void free_failure(struct surveyed_failure *failure)
{
    free(failure->task);
    free(failure->reason);
}

/* A run tries again all that failed in its shard, unless that has left the inputs. */
static void note_run(struct surveyor *surveyor, struct surveyed_run *run,
                     const struct record *record)
{
    struct survey *survey = surveyor->survey;
    replace_text(&run->host, record->host);
    run->pid = record->pid;
    run->shard = (struct shard){(uint32_t)record->shard_index, (uint32_t)record->shard_count};
    survey->total = record->count;
    surveyor->absent = record->absent;
    size_t kept = 0;
    for (size_t i = 0; i < survey->failure_count; i++)
        if (shard_holds(run->shard, &survey->items.list[survey->failures[i].item]))
            free_failure(&survey->failures[i]);
        else
            survey->failures[kept++] = survey->failures[i];
    survey->failure_count = kept;
}

static void note_device(struct survey *survey, struct surveyed_run *run,
                        const struct record *record)
{
    if (record->device >= LIMIT_SLOTS)
        return;
    size_t at = 0;
    while (at < survey->device_count && !(equal(survey->devices[at].uuid, record->uuid) &&
                                          equal(survey->devices[at].host, run->host)))
        at++;
    if (at == survey->device_count)
        APPEND(survey->devices, survey->device_count) =
            (struct surveyed_device){.host = xstrdup(run->host), .uuid = xstrdup(record->uuid)};
    struct surveyed_device *device = &survey->devices[at];
    replace_text(&device->id, record->id);
    replace_text(&device->profile, *record->profile ? record->profile : NULL);
    replace_text(&device->retired, NULL);
    device->slots = record->slots ? record->slots : 1;
    survey->simulated |= record->simulated != 0;
    while (run->device_count <= record->device)
        APPEND(run->devices, run->device_count) = UNKNOWN_DEVICE;
    run->devices[record->device] = at;
}

static uint32_t note_item(struct surveyor *surveyor, const struct record_item *item)
{
    uint32_t number = items_find_or_add(&surveyor->survey->items, item->text, item->copy);
    if (number == surveyor->marked)
        APPEND(surveyor->done, surveyor->marked) = false;
    return number;
}

static void note_task_end(struct surveyor *surveyor, struct surveyed_run *run,
                          const struct record *record)
{
    struct survey *survey = surveyor->survey;
    for (size_t i = 0; run->alive && i < survey->task_count; i++)
        if (equal(survey->tasks[i].name, record->task)) {
            free(survey->tasks[i].name);
            survey->tasks[i] = survey->tasks[--survey->task_count];
            break;
        }
    for (size_t i = 0; i < record->item_count; i++) {
        uint32_t item = note_item(surveyor, &record->items[i]);
        surveyor->done_count += !surveyor->done[item];
        surveyor->done[item] = true;
    }
    run->done += record->item_count;
    size_t at = surveyed_device_of(run, record->device);
    if (at == UNKNOWN_DEVICE)
        return;
    struct surveyed_device *device = &survey->devices[at];
    device->items += record->item_count;
    device->tasks += !record->stopped;
    device->failed_tasks += record->kind == RECORD_ENDED && !record->stopped;
    device->busy_ms += record->time > record->began ? record->time - record->began : 0;
}

static void on_record(struct replay *replay, const struct record *record)
{
    struct surveyor *surveyor = replay->context;
    struct survey *survey = surveyor->survey;
    struct surveyed_run *run = current_run(survey, replay, record->time);
    size_t device = surveyed_device_of(run, record->device);
    if (record->kind == RECORD_RUN) {
        note_run(surveyor, run, record);
    } else if (record->kind == RECORD_DEVICE) {
        note_device(survey, run, record);
    } else if (record->kind == RECORD_START && run->alive) {
        APPEND(survey->tasks, survey->task_count) =
            (struct running_task){xstrdup(record->task), device, record->time, record->count};
    } else if (record->kind == RECORD_DONE || record->kind == RECORD_ENDED) {
        note_task_end(surveyor, run, record);
    } else if (record->kind == RECORD_FAILED) {
        uint32_t item = note_item(surveyor, record->items);
        APPEND(survey->failures, survey->failure_count) =
            (struct surveyed_failure){item, device, xstrdup(record->task), xstrdup(record->reason)};
    } else if (record->kind == RECORD_RETIRED && device != UNKNOWN_DEVICE) {
        replace_text(&survey->devices[device].retired, record->reason);
    } else if (record->kind == RECORD_THEN && record->count >= surveyor->then_serial) {
        surveyor->then_serial = record->count;
        survey->then = *record->digest ? THEN_DONE : THEN_UNFINISHED;
    } else if (record->kind == RECORD_EXIT) {
        run->status = (int)(record->status & 0xff);
    }
}

/* Keeps each item's last failure, and none of an item that then ran well on another device. */
static void drop_overtaken_failures(struct surveyor *surveyor)
{
    struct survey *survey = surveyor->survey;
    size_t first = survey->failure_count;
    for (size_t i = survey->failure_count; i--;) {
        struct surveyed_failure failure = survey->failures[i];
        if (surveyor->done[failure.item])
            free_failure(&failure);
        else
            survey->failures[--first] = failure;
        surveyor->done[failure.item] = true;
    }
    survey->failure_count -= first;
    if (first)
        memmove(survey->failures, survey->failures + first,
                survey->failure_count * sizeof(*survey->failures));
}

static uint64_t take_from(uint64_t *left, uint64_t wanted)
{
    uint64_t taken = wanted < *left ? wanted : *left;
    *left -= taken;
    return taken;
}

migrun_status survey_take(struct survey *survey, const struct state *state, migrun_error *error)
{
    *survey = (struct survey){.now = wall_time(monotonic_now())};
    struct surveyor surveyor = {survey};
    migrun_status status =
        state_replay(state, &(struct replay){.context = &surveyor, .on_record = on_record}, error);
    drop_overtaken_failures(&surveyor);
    free(surveyor.done);

    take_from(&surveyor.done_count, surveyor.absent);
    survey->done = surveyor.done_count;
    if (survey->total < survey->done + survey->failure_count) /* shards with different inputs */
        survey->total = survey->done + survey->failure_count;
    survey->waiting = survey->total - survey->done - survey->failure_count;
    for (size_t i = 0; i < survey->task_count; i++)
        survey->running += take_from(&survey->waiting, survey->tasks[i].items);
    if (survey->done < survey->total) /* it ran before these items were added */
        survey->then = THEN_NOT_RUN;
    return status;
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->run_count; i++) {
        free(survey->runs[i].host);
        free(survey->runs[i].devices);
    }
    for (size_t i = 0; i < survey->device_count; i++) {
        struct surveyed_device *device = &survey->devices[i];
        char *texts[] = {device->host, device->id, device->uuid, device->profile, device->retired};
        for (size_t j = 0; j < ARRAY_SIZE(texts); j++)
            free(texts[j]);
    }
    for (size_t i = 0; i < survey->failure_count; i++)
        free_failure(&survey->failures[i]);
    for (size_t i = 0; i < survey->task_count; i++)
        free(survey->tasks[i].name);
    free(survey->runs);
    free(survey->devices);
    free(survey->failures);
    free(survey->tasks);
    items_free(&survey->items);
}

char *surveyed_device_name(const struct survey *survey, size_t device)
{
    if (device == UNKNOWN_DEVICE)
        return xstrdup("-");
    const struct surveyed_device *own = &survey->devices[device];
    for (size_t i = 0; i < survey->device_count; i++)
        if (!equal(survey->devices[i].host, own->host))
            return xasprintf("%s %s", own->host, own->id);
    return xstrdup(own->id);
}
