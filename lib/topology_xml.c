/*
 * hwloc is often built without libxml2. Its fallback parser stops at a comment and recurses
 * without bound, so comments are dropped and the depth is checked before it sees the text.
 */
#include "lib/topology.h"

#include "common/buf.h"
#include "common/error.h"

#include <stdlib.h>

/* Outside a comment, "<" always starts a tag: XML allows it in no value. */
static migrun_status copy_elements(const char *xml, struct buf *elements, migrun_error *error)
{
    int depth = 0;
    for (const char *tag = strchr(xml, '<'); tag;) {
        bool comment = starts_with(tag, "<!--");
        const char *end = comment ? strstr(tag, "-->") : strchr(tag, '>');
        if (!end)
            break;
        const char *next = strchrnul(end, '<');
        if (tag[1] != '!' && tag[1] != '?') {
            depth += tag[1] == '/' ? -1 : end[-1] != '/';
            buf_add(elements, tag, next - tag);
        }
        if (depth > LIMIT_NESTING)
            return fail(error, MIGRUN_ERR_INPUT, "it is nested past the limit of %d levels",
                        LIMIT_NESTING);
        tag = *next ? next : NULL;
    }
    if (elements->failed)
        return fail_memory(error);
    if (!starts_with(buf_text(elements), "<topology"))
        return fail(error, MIGRUN_ERR_INPUT,
                    "it is not hwloc's XML; `lstopo --of xml` writes that");
    if (depth != 0)
        return fail(error, MIGRUN_ERR_INPUT, "its XML is cut short");
    return MIGRUN_OK;
}

migrun_status topology_set_xml(hwloc_topology_t tree, const char *xml, migrun_error *error)
{
    if (strlen(xml) > LIMIT_FILE_BYTES)
        return fail(error, MIGRUN_ERR_INPUT, "it is larger than the limit of 64 MiB");

    struct buf elements = {0};
    migrun_status status = copy_elements(xml, &elements, error);
    if (!status && hwloc_topology_set_xmlbuffer(tree, elements.data, (int)elements.length + 1) < 0)
        status = fail(error, MIGRUN_ERR_INPUT, "hwloc cannot read its XML");
    buf_free(&elements);
    return status;
}

migrun_status migrun_topology_to_xml(const migrun_topology *topology, char **xml,
                                     migrun_error *error)
{
    char *exported = NULL;
    int size = 0;
    if (hwloc_topology_export_xmlbuffer(topology->tree, &exported, &size, 0) < 0)
        return fail_errno(error, "cannot write the topology as XML");
    *xml = strndup(exported, size);
    hwloc_free_xmlbuffer(topology->tree, exported);
    return *xml ? MIGRUN_OK : fail_memory(error);
}
