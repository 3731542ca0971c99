// A Vulkan driver that passes each call on to $WRAPPED_DRIVER, but for these oddities:
//   While $LOSE_IN is "submit" or "wait", commands of that kind find the device lost.
//   With $PORTABILITY_SUBSET it has that extension, none of its features, and rows of vertices in steps of 16 bytes.

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_LOST = -4, SUBSET_FEATURES = 1000163000, SUBSET_PROPERTIES = 1000163001, SUBSET_FEATURE_COUNT = 15 };
static const char SUBSET[] = "VK_KHR_portability_subset";

typedef struct Chained { int type; struct Chained *next; uint32_t fields[]; } Chained;
typedef struct { char name[256]; uint32_t version; } Extension;
typedef struct {
    int type; void *next; uint32_t flags, queue_count; void *queues; uint32_t layer_count; void *layers;
    uint32_t extension_count; const char **extensions; void *features;
} DeviceInfo;

static int (*real_submit)(void *, uint32_t, void *, void *);
static int (*real_wait_for_semaphores)(void *, void *, uint64_t);
static int (*real_wait_for_fences)(void *, uint32_t, void *, uint32_t, uint64_t);
static int (*real_read_counter)(void *, void *, void *);
static int (*real_list_extensions)(void *, const char *, uint32_t *, Extension *);
static void (*real_get_features)(void *, Chained *), (*real_get_properties)(void *, Chained *);
static int (*real_create_device)(void *, const DeviceInfo *, void *, void *);
static void *(*real_find_in_device)(void *, const char *);

static int is_lost_in(const char *kind) { return getenv("LOSE_IN") && !strcmp(getenv("LOSE_IN"), kind); }
static int after_waiting(int result) { return is_lost_in("wait") ? DEVICE_LOST : result; }

static int submit(void *queue, uint32_t count, void *infos, void *fence) {
    return is_lost_in("submit") ? DEVICE_LOST : real_submit(queue, count, infos, fence);
}
static int wait_for_semaphores(void *device, void *info, uint64_t time) {
    return after_waiting(real_wait_for_semaphores(device, info, time));
}
static int wait_for_fences(void *device, uint32_t count, void *fences, uint32_t all, uint64_t time) {
    return after_waiting(real_wait_for_fences(device, count, fences, all, time));
}
static int read_counter(void *device, void *semaphore, void *value) {
    return after_waiting(real_read_counter(device, semaphore, value));
}

static int list_extensions(void *physical, const char *layer, uint32_t *count, Extension *all) {
    if (all) --*count;
    int result = real_list_extensions(physical, layer, count, all);
    if (all) strcpy(all[*count].name, SUBSET), all[*count].version = 1;
    ++*count;
    return result;
}
static void get_features(void *physical, Chained *chain) {
    real_get_features(physical, chain);
    for (; chain; chain = chain->next)
        if (chain->type == SUBSET_FEATURES) memset(chain->fields, 0, SUBSET_FEATURE_COUNT * sizeof(uint32_t));
}
static void get_properties(void *physical, Chained *chain) {
    real_get_properties(physical, chain);
    for (; chain; chain = chain->next)
        if (chain->type == SUBSET_PROPERTIES) chain->fields[0] = 16;
}
static int create_device(void *physical, const DeviceInfo *info, void *allocator, void *device) {
    const char *others[info->extension_count + 1];
    DeviceInfo plain = *info;
    plain.extensions = others, plain.extension_count = 0;
    for (uint32_t n = 0; n < info->extension_count; n++)
        if (strcmp(info->extensions[n], SUBSET)) others[plain.extension_count++] = info->extensions[n];
    return real_create_device(physical, &plain, allocator, device);
}

static void *replace(const char *name, void *found);
static void *find_in_device(void *device, const char *name) { return replace(name, real_find_in_device(device, name)); }

#define REPLACE(command, ours) \
    if (found && (!strcmp(name, command) || !strcmp(name, command "KHR"))) return real_##ours = found, ours

static void *replace(const char *name, void *found) {
    REPLACE("vkGetDeviceProcAddr", find_in_device);
    REPLACE("vkQueueSubmit", submit);
    REPLACE("vkWaitSemaphores", wait_for_semaphores);
    REPLACE("vkWaitForFences", wait_for_fences);
    REPLACE("vkGetSemaphoreCounterValue", read_counter);
    if (!getenv("PORTABILITY_SUBSET")) return found;
    REPLACE("vkEnumerateDeviceExtensionProperties", list_extensions);
    REPLACE("vkGetPhysicalDeviceFeatures2", get_features);
    REPLACE("vkGetPhysicalDeviceProperties2", get_properties);
    REPLACE("vkCreateDevice", create_device);
    return found;
}

static void *wrapped(const char *name) { return dlsym(dlopen(getenv("WRAPPED_DRIVER"), RTLD_NOW), name); }

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *(*find)(void *, const char *) = wrapped("vk_icdGetInstanceProcAddr");
    return replace(name, find(instance, name));
}
void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
    void *(*find)(void *, const char *) = wrapped("vk_icdGetPhysicalDeviceProcAddr");
    return replace(name, find(instance, name));
}
int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    int (*negotiate)(uint32_t *) = wrapped("vk_icdNegotiateLoaderICDInterfaceVersion");
    return negotiate(version);
}
