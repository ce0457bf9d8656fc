/*
 * A persistent worker in C, which writes each file's number of lines to an output of its own.
 *
 *     cc -o worker worker.c
 *     migrun map --persistent --inputs DIR --out 'lines/{base}.txt' -- ./worker
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int read_line(FILE *from, char **line, size_t *size)
{
    ssize_t length = getline(line, size, from);
    if (length > 0)
        (*line)[length - 1] = '\0';
    return length > 0;
}

/* Returns 0, or -1 with errno. */
static int count_lines(const char *item, const char *out)
{
    FILE *input = fopen(item, "r");
    if (!input)
        return -1;
    long lines = 0;
    for (int c; (c = getc(input)) != EOF;)
        lines += c == '\n';
    int failed = ferror(input);
    fclose(input);
    FILE *output = failed ? NULL : fopen(out, "w");
    if (!output)
        return -1;
    fprintf(output, "%ld\n", lines);
    return fclose(output);
}

int main(void)
{
    const char *fields = getenv("MIGRUN_FIELDS");
    FILE *items = fdopen(3, "r"), *answers = fdopen(4, "w");
    if (!fields || strcmp(fields, "item\tout") != 0 || !items || !answers) {
        fputs("run this under: migrun map --persistent --out TEMPLATE\n", stderr);
        return 2;
    }

    /* Slow preparation goes here: it happens once a slot. */

    char *item = NULL, *out = NULL;
    size_t item_size = 0, out_size = 0;
    while (read_line(items, &item, &item_size) && read_line(items, &out, &out_size)) {
        if (count_lines(item, out) == 0)
            fputs("ok\n", answers);
        else
            fprintf(answers, "fail %s\n", strerror(errno));
        fflush(answers);
    }
    free(item);
    free(out);
    return 0;
}
