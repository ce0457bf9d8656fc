#include <migrun.h>

const char *migrun_version(void)
{
    return MIGRUN_VERSION;
}
