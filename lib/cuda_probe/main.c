/*
 * Asks CUDA what it sees, so that the library's callers never start CUDA themselves. Prints a line
 * "device DIGITS" for each device, and then "done" or "error TEXT". With the argument "smoke" it
 * also writes to each device's memory and reads that back.
 */
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define CUDA_ERROR_NO_DEVICE 100
#define PATTERN 0x5a

static void *cuda;

/* The driver's exit handlers can take long, and nothing here needs them. */
static _Noreturn void finish(void)
{
    fflush(stdout);
    _Exit(0);
}

static void *function(const char *name)
{
    void *address = dlsym(cuda, name);
    if (!address) {
        printf("error libcuda.so.1 lacks %s\n", name);
        finish();
    }
    return address;
}

static void check(const char *call, int result)
{
    if (result == 0)
        return;
    const char *name = NULL;
    int (*get_error_name)(int, const char **) = dlsym(cuda, "cuGetErrorName");
    if (get_error_name)
        get_error_name(result, &name);
    printf("error %s fails with %d (%s)\n", call, result, name ? name : "unknown");
    finish();
}

#define CALL(name, parameters, ...) check(name, ((int(*) parameters)function(name))(__VA_ARGS__))

static void print_uuid(int device)
{
    /* The first version gives a slice its parent's UUID. */
    const char *name = dlsym(cuda, "cuDeviceGetUuid_v2") ? "cuDeviceGetUuid_v2" : "cuDeviceGetUuid";
    unsigned char uuid[16];
    CALL(name, (unsigned char *, int), uuid, device);
    printf("device ");
    for (size_t i = 0; i < sizeof uuid; i++)
        printf("%02x", uuid[i]);
    putchar('\n');
}

static void smoke(int device)
{
    void *context;
    unsigned long long memory;
    unsigned char copy[4096] = {0};
    CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, device);
    CALL("cuCtxSetCurrent", (void *), context);
    CALL("cuMemAlloc_v2", (unsigned long long *, size_t), &memory, sizeof copy);
    CALL("cuMemsetD8_v2", (unsigned long long, unsigned char, size_t), memory, PATTERN,
         sizeof copy);
    CALL("cuMemcpyDtoH_v2", (void *, unsigned long long, size_t), copy, memory, sizeof copy);
    for (size_t i = 0; i < sizeof copy; i++) {
        if (copy[i] != PATTERN) {
            puts("error the device's memory does not hold what was written to it");
            finish();
        }
    }
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A parent that died before that has closed its end of the pipe. */
    if (poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0)
        return 1;
    cuda = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!cuda) {
        printf("error %s\n", dlerror());
        finish();
    }
    int count = 0;
    int result = ((int (*)(unsigned))function("cuInit"))(0);
    if (result != CUDA_ERROR_NO_DEVICE) {
        check("cuInit", result);
        CALL("cuDeviceGetCount", (int *), &count);
    }
    for (int ordinal = 0; ordinal < count; ordinal++) {
        int device;
        CALL("cuDeviceGet", (int *, int), &device, ordinal);
        print_uuid(device);
        if (argc > 1 && strcmp(argv[1], "smoke") == 0)
            smoke(device);
    }
    puts("done");
    finish();
}
