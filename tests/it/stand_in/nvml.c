/* A stand-in for NVIDIA's management library, with two made-up GPUs, and a part (MIG) of the second. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, NO_PERMISSION = 4, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9 };
enum { PART = 2 };

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

int nvmlInit_v2(void) { return getenv("STAND_IN_DRIVER_IS_BROKEN") ? DRIVER_NOT_LOADED : SUCCESS; }

int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 2;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *device) {
    *device = index;
    return index == 0 && getenv("STAND_IN_FIRST_GPU_IS_ANOTHER_JOBS") ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *device) {
    *device = PART;
    return strcmp(uuid, "MIG-standin-2") ? NOT_FOUND : SUCCESS;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(uintptr_t part, uintptr_t *device) {
    *device = part - 1;
    return SUCCESS;
}

int nvmlDeviceGetIndex(uintptr_t device, unsigned *index) {
    *index = device;
    return SUCCESS;
}

int nvmlDeviceGetName(uintptr_t device, char *name, unsigned size) {
    snprintf(name, size, "Stand-in %c", 'A' + (int)device);
    return SUCCESS;
}

int nvmlDeviceGetUUID(uintptr_t device, char *uuid, unsigned size) {
    snprintf(uuid, size, "%s-standin-%d", device == PART ? "MIG" : "GPU", (int)device);
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(uintptr_t device, struct memory *memory) {
    memory->total = 16ULL << 30;
    memory->free = (12ULL - 4 * device) << 30;
    return SUCCESS;
}
