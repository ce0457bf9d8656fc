/*
 * Lists the devices that this process was given, and takes a free one for itself.
 *
 *     cc take-device.c -o take-device $(pkg-config --cflags --libs migrun)
 *     migrun sim h100=3g.40gb,1g.10gb:2 -- ./take-device 20GB
 */
#include <migrun.h>
#include <stdio.h>
#include <stdlib.h>

static void print_device(const char *what, const migrun_device *device)
{
    const char *profile = migrun_device_profile(device);
    uint64_t bytes = 0;
    printf("%s %s, %s", what, migrun_device_id(device), profile ? profile : "a whole GPU");
    if (migrun_device_memory(device, &bytes))
        printf(", %llu MiB", (unsigned long long)(bytes >> 20));
    putchar('\n');
}

static migrun_status work_on_one(const migrun_selection *selection, migrun_error *error)
{
    size_t count = migrun_selection_device_count(selection);
    const migrun_device **devices = calloc(count, sizeof *devices);
    if (!devices)
        abort();
    for (size_t i = 0; i < count; i++) {
        devices[i] = migrun_selection_device(selection, i);
        print_device("fits:", devices[i]);
    }

    migrun_request *request = NULL;
    migrun_lease *lease = NULL;
    migrun_status status = migrun_request_new(devices, count, 1, 0, &request, error);
    if (status == MIGRUN_OK)
        status = migrun_request_wait(request, 60, &lease, error);
    if (status == MIGRUN_OK) {
        const migrun_device *mine = devices[migrun_lease_device_index(lease)];
        print_device("took:", mine);
        setenv("CUDA_VISIBLE_DEVICES", migrun_device_uuid(mine), 1);
        /* Start CUDA here, and keep the lease for as long as the process uses it. */
    }
    migrun_lease_release(lease);
    migrun_request_free(request);
    free(devices);
    return status;
}

int main(int argc, char **argv)
{
    migrun_error error;
    migrun_snapshot *snapshot = NULL;
    migrun_selection *grant = NULL;
    migrun_selector *selector = NULL;
    migrun_selection *selection = NULL;

    bool failed =
        migrun_snapshot_take(0, &snapshot, &error) || migrun_grant(snapshot, &grant, &error) ||
        migrun_selector_new(&selector, &error) ||
        (argc > 1 && migrun_selector_set(selector, "min-memory", argv[1], &error)) ||
        migrun_select(grant, selector, &selection, &error) || work_on_one(selection, &error);
    if (failed)
        fprintf(stderr, "take-device: %s\n", error.message);

    migrun_selection_free(selection);
    migrun_selector_free(selector);
    migrun_selection_free(grant);
    migrun_snapshot_free(snapshot);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
