/* Stands in for the one function of glibc 2.36 that expat calls, to salt its hash tables. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

/* The name is the one that the linker's --wrap asks for. */
void salt(void *buffer, size_t size) __asm__("__wrap_arc4random_buf");

void salt(void *buffer, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)buffer + filled, size - filled, 0);
        if (got < 0 && errno != EINTR)
            abort();
        filled += got > 0 ? (size_t)got : 0;
    }
}
