/*
 * Contexts and device memory. A process has one context on a device, however it asks for it. Device
 * memory is host memory that is not touched until it is written, so a large allocation costs
 * nothing.
 */
#include "sim/driver/cuda_call.h"
#include "sim/driver/cuda_visible.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CONTEXT_BYTES (64 * MIB)

struct allocation {
    struct allocation *next;
    char *memory;
    size_t size;
};

struct CUctx_st {
    unsigned references;
    struct sim_process *process;
    int holder;
    struct allocation *allocations;
};

static struct CUctx_st contexts[CUDA_MAX_DEVICES]; /* by device */
static _Thread_local CUcontext current;

/* A context ends with the process that made it, whatever children live on. */
static void drop_contexts_in_child(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
        if (contexts[i].references)
            close(contexts[i].holder);
        contexts[i].references = 0;
    }
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, drop_contexts_in_child);
}

static struct sim_memory memory_now(const struct cuda_call *call)
{
    sim_processes_reap(call->link);
    return sim_memory_of(call->link->state, call->gpu_number, call->slice_number);
}

static CUresult retain(struct cuda_call *call, CUdevice device, CUcontext *out)
{
    if (cuda_call_select(call, device))
        return call->error;
    CUcontext context = &contexts[device];
    if (!context->references) {
        if (memory_now(call).free < CONTEXT_BYTES)
            return CUDA_ERROR_OUT_OF_MEMORY;
        context->process =
            sim_process_add(call->link, call->gpu_number, call->slice_number, &context->holder);
        if (!context->process)
            return CUDA_ERROR_OUT_OF_MEMORY;
        context->process->bytes = CONTEXT_BYTES;
    }
    context->references++;
    *out = context;
    return CUDA_SUCCESS;
}

static void free_allocation(CUcontext context, struct allocation **place)
{
    struct allocation *allocation = *place;
    *place = allocation->next;
    context->process->bytes -= allocation->size;
    munmap(allocation->memory, allocation->size);
    free(allocation);
}

static bool is_live(CUcontext context)
{
    for (size_t i = 0; i < ARRAY_SIZE(contexts); i++)
        if (context == &contexts[i])
            return context->references > 0;
    return false;
}

static CUresult release(CUcontext context)
{
    if (!is_live(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--context->references == 0) {
        while (context->allocations)
            free_allocation(context, &context->allocations);
        close(context->holder);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device)
{
    CUDA_CALL call = cuda_call_begin(__func__, out);
    return retain(&call, device, out);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CUDA_CALL call = cuda_call_begin(__func__, (unsigned)device < CUDA_MAX_DEVICES);
    return call.error ? call.error : release(&contexts[device]);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    CUDA_CALL call = cuda_call_begin(__func__, flags && active);
    if (cuda_call_select(&call, device))
        return call.error;
    *flags = 0;
    *active = contexts[device].references > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *out, unsigned flags, CUdevice device)
{
    (void)flags;
    CUDA_CALL call = cuda_call_begin(__func__, out);
    CUresult error = retain(&call, device, out);
    if (!error)
        current = *out;
    return error;
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    CUDA_CALL call = cuda_call_begin(__func__, context);
    if (call.error)
        return call.error;
    if (current == context)
        current = NULL;
    return release(context);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    CUDA_CALL call = cuda_call_begin(__func__, true);
    if (call.error)
        return call.error;
    if (context && !is_live(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *out)
{
    CUDA_CALL call = cuda_call_begin(__func__, out);
    if (!call.error)
        *out = current;
    return call.error;
}

static struct cuda_call call_in_context(const char *function, bool valid)
{
    struct cuda_call call = cuda_call_begin(function, valid);
    if (!call.error && !is_live(current))
        call.error = CUDA_ERROR_INVALID_CONTEXT;
    if (!call.error)
        cuda_call_select(&call, (CUdevice)(current - contexts));
    return call;
}

CUresult cuCtxGetDevice(CUdevice *out)
{
    CUDA_CALL call = call_in_context(__func__, out);
    if (!call.error)
        *out = (CUdevice)(current - contexts);
    return call.error;
}

CUresult cuCtxSynchronize(void)
{
    CUDA_CALL call = call_in_context(__func__, true);
    return call.error;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    CUDA_CALL call = call_in_context(__func__, free_bytes && total_bytes);
    if (call.error)
        return call.error;
    struct sim_memory memory = memory_now(&call);
    *free_bytes = memory.free;
    *total_bytes = memory.total - memory.reserved;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t size)
{
    CUDA_CALL call = call_in_context(__func__, out && size);
    if (call.error)
        return call.error;
    struct allocation *allocation =
        size <= memory_now(&call).free ? malloc(sizeof *allocation) : NULL;
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        free(allocation);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *allocation = (struct allocation){current->allocations, memory, size};
    current->allocations = allocation;
    current->process->bytes += size;
    *out = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    CUDA_CALL call = call_in_context(__func__, true);
    if (call.error || !address)
        return call.error;
    for (struct allocation **place = &current->allocations; *place; place = &(*place)->next) {
        if ((uintptr_t)(*place)->memory == address) {
            free_allocation(current, place);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

/*
 * Finds a range in one allocation. The lock is given up on return, so no copy holds up the machine.
 */
static CUresult locate(const char *function, bool valid, CUdeviceptr address, size_t size,
                       char **memory)
{
    CUDA_CALL call = call_in_context(function, valid);
    if (call.error)
        return call.error;
    for (const struct allocation *own = current->allocations; own; own = own->next) {
        CUdeviceptr offset = address - (uintptr_t)own->memory;
        if (offset < own->size && size <= own->size - offset) {
            *memory = own->memory + offset;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t size)
{
    char *memory;
    CUresult error = locate(__func__, true, address, size, &memory);
    if (!error)
        memset(memory, value, size);
    return error;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    char *memory;
    CUresult error = locate(__func__, from, to, size, &memory);
    if (!error)
        memcpy(memory, from, size);
    return error;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    char *memory;
    CUresult error = locate(__func__, to, from, size, &memory);
    if (!error)
        memcpy(to, memory, size);
    return error;
}
