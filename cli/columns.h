/* The one table of what is shown about a device. It feeds text, JSON, --columns and their help. */
#pragma once

#include <jansson.h>
#include <migrun.h>

/* A device as `list --json` shows it, without the fields that need a lease folder or topology. */
json_t *device_json(const migrun_device *device);
json_t *gpu_json(const migrun_gpu *gpu);
