#include "cli/map/inputs.h"

#include "cli/alloc.h"
#include "cli/map/rows.h"
#include "cli/output.h"
#include "common/error.h"
#include "common/suggest.h"

#include <stdlib.h>

migrun_status inputs_add(struct inputs *inputs, const char *item, migrun_error *error)
{
    size_t length = strlen(item);
    if (inputs->items.count >= LIMIT_ITEMS)
        return fail(
            error, MIGRUN_ERR_INPUT,
            "the inputs pass the limit of 10 million items; divide them among several runs");
    if (length > LIMIT_ITEM_BYTES)
        return fail(
            error, MIGRUN_ERR_INPUT,
            "item %u passes the limit of 64 KiB an item; put it in a file and give its name",
            inputs->items.count + 1);
    inputs->line_breaks |= memchr(item, '\n', length) != NULL;
    items_append(&inputs->items, item);
    return MIGRUN_OK;
}

migrun_status inputs_read_list(struct inputs *inputs, const char *path, bool nul_separated,
                               migrun_error *error)
{
    struct text_reader *reader;
    migrun_status status = text_open(path, nul_separated ? TEXT_NUL_SEPARATED : TEXT_LINES,
                                     LIMIT_ITEM_BYTES, &reader, error);
    if (status)
        return status;
    char *line;
    size_t length;
    while (!status && !(status = text_next(reader, &line, &length, error)) && line)
        if (length > (nul_separated ? 0 : strspn(line, " \t")))
            status = inputs_add(inputs, line, error);
    text_close(reader);
    return status;
}

/* An unknown name in braces passes unchanged, so a slip of the finger would go unnoticed. */
static void warn_of_near_names(const struct inputs *inputs, const char *template)
{
    for (const char *at = template; (at = strchr(at, '{')); at++) {
        size_t length = strcspn(at + 1, "{}");
        if (at[length + 1] != '}' || length < 3 || (at > template && strchr("${", at[-1])))
            continue;
        char *name = xasprintf("%.*s", (int)length, at + 1);
        struct suggestion nearest = {.word = name};
        bool known = false;
        for (size_t i = 0; i < inputs->column_count; i++) {
            known |= equal(name, inputs->columns[i]);
            suggest(&nearest, inputs->columns[i]);
        }
        if (!known && nearest.best)
            say_warning("the table has no column '%s'; did you mean {%s}?", name, nearest.best);
        free(name);
    }
}

static migrun_status read_rows(struct inputs *inputs, struct rows *rows, const char *name,
                               migrun_error *error)
{
    if (rows_header_under_title(rows))
        say("%s: taking line %zu as the header", name, rows_header_under_title(rows));
    for (const char *column = NULL; (column = words_next(rows_columns(rows), column));)
        APPEND(inputs->columns, inputs->column_count) = xstrdup(column);
    const char *row;
    migrun_status status = MIGRUN_OK;
    while (!status && !(status = rows_next(rows, &row, error)) && row)
        status = inputs_add(inputs, row, error);
    return status;
}

migrun_status inputs_read_table(struct inputs *inputs, const char *path,
                                const struct words *templates, migrun_error *error)
{
    struct text_reader *reader;
    migrun_status status = text_open(path, TEXT_LINES, LIMIT_ITEM_BYTES, &reader, error);
    if (status)
        return status;
    struct rows *rows;
    status = rows_open(reader, text_name(path), templates, &rows, error);
    if (!status)
        status = read_rows(inputs, rows, text_name(path), error);
    for (const char *template = NULL; !status && (template = words_next(templates, template));)
        warn_of_near_names(inputs, template);
    rows_close(rows);
    text_close(reader);
    return status;
}

void inputs_free(struct inputs *inputs)
{
    items_free(&inputs->items);
    for (size_t i = 0; i < inputs->column_count; i++)
        free(inputs->columns[i]);
    free(inputs->columns);
}
