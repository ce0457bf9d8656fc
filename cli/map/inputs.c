#include "cli/map/inputs.h"

#include "cli/alloc.h"
#include "cli/map/rows.h"
#include "cli/output.h"
#include "common/error.h"
#include "common/suggest.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

static migrun_status fail_too_many(migrun_error *error)
{
    return fail(error, MIGRUN_ERR_INPUT,
                "the inputs pass the limit of 10 million items; divide them among several runs");
}

migrun_status inputs_add(struct inputs *inputs, const char *item, migrun_error *error)
{
    size_t length = strlen(item);
    if (inputs->items.count >= LIMIT_ITEMS)
        return fail_too_many(error);
    if (length > LIMIT_ITEM_BYTES)
        return fail(
            error, MIGRUN_ERR_INPUT,
            "item %u passes the limit of 64 KiB an item; put it in a file and give its name",
            inputs->items.count + 1);
    inputs->line_breaks |= memchr(item, '\n', length) != NULL;
    items_append(&inputs->items, item);
    return MIGRUN_OK;
}

/* Without `inputs`, it only counts. */
static migrun_status read_lines(struct inputs *inputs, const char *path, bool nul_separated,
                                migrun_error *error)
{
    struct text_reader *reader;
    migrun_status status = text_open(path, nul_separated ? TEXT_NUL_SEPARATED : TEXT_LINES,
                                     LIMIT_ITEM_BYTES, &reader, error);
    if (status)
        return status;
    char *line;
    size_t length, count = 0;
    while (!status && !(status = text_next(reader, &line, &length, error)) && line) {
        if (length == (nul_separated ? 0 : strspn(line, " \t")))
            continue;
        if (inputs)
            status = inputs_add(inputs, line, error);
        else if (++count > LIMIT_ITEMS)
            status = fail_too_many(error);
    }
    text_close(reader);
    return status;
}

migrun_status inputs_read_list(struct inputs *inputs, const char *path, bool nul_separated,
                               migrun_error *error)
{
    /* A list this large could exhaust the memory before it reached the limit. */
    struct stat info;
    bool huge = !equal(path, "-") && stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
                (uint64_t)info.st_size > 384 * MIB;
    migrun_status status = huge ? read_lines(NULL, path, nul_separated, error) : MIGRUN_OK;
    return status ? status : read_lines(inputs, path, nul_separated, error);
}

static bool is_placeholder(const char *text, const struct template_scope *scope)
{
    struct template *template = NULL;
    bool known = template_compile_text(text, scope, &template, NULL) != MIGRUN_OK ||
                 !equal(template_prefix(template), text);
    template_free(template);
    return known;
}

static migrun_status check_name(const struct inputs *inputs, const char *name, migrun_error *error)
{
    struct suggestion nearest = {.word = name};
    for (size_t i = 0; i < inputs->column_count; i++) {
        if (strcasecmp(name, inputs->columns[i]) == 0)
            return fail(error, MIGRUN_ERR_INPUT,
                        "the table has no column '%s', as letter case counts; write {%s}", name,
                        inputs->columns[i]);
        suggest(&nearest, inputs->columns[i]);
    }
    if (nearest.best && strlen(name) > 2)
        say_warning("the table has no column '%s'; did you mean {%s}?", name, nearest.best);
    return MIGRUN_OK;
}

migrun_status inputs_check_columns(const struct inputs *inputs, const char *text,
                                   const struct template_scope *scope, migrun_error *error)
{
    migrun_status status = MIGRUN_OK;
    for (const char *at = text; !status && (at = strchr(at, '{')); at++) {
        int length = (int)strcspn(at + 1, "{}");
        if (at[length + 1] != '}' || (at > text && strchr("${", at[-1])))
            continue;
        char *braced = xasprintf("%.*s", length + 2, at);
        if (!is_placeholder(braced, scope)) {
            braced[length + 1] = '\0';
            status = check_name(inputs, braced + 1, error);
        }
        free(braced);
    }
    return status;
}

/* Only the user knows whether it is a spreadsheet's sum or a row to run. */
static void warn_of_total(const struct items *items, const char *name)
{
    const char *last = items->count ? items_text(items, items->count - 1) : "";
    size_t length = strlen("total");
    if (strncasecmp(last, "total", length) == 0 && last[length] == CELL_SEPARATOR)
        say_warning("%s: the last row looks like a total, but runs like any other", name);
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
    if (!status)
        warn_of_total(&inputs->items, text_name(path));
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
