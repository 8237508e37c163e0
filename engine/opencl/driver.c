/* Loads the OpenCL library and lists its devices. */
#include "opencl/driver.h"

#include "base/numbers.h"
#include "opencl/recipe.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PLATFORMS = 16, NO_PLATFORM = -1001 /* an ICD loader's error */ };

/* Of a kernel's arguments. The full profile promises 1,024 bytes for them all. */
enum { MOST_POINTERS = 3 + APN_LAYER_INPUTS };
_Static_assert(sizeof(apn_arguments) + MOST_POINTERS * sizeof(cl_ulong) <= 1024, "they must fit");

/* Drivers set themselves up in the first listing, and several cannot do so on two threads. */
static pthread_mutex_t listing_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *meaning_of(cl_int code)
{
    switch (code) {
    case CL_DEVICE_NOT_AVAILABLE:
        return ": the device is not available";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
        return ": the device is out of memory or resources";
    case CL_OUT_OF_HOST_MEMORY:
        return ": the driver is out of memory";
    default:
        return "";
    }
}

apunn_status apn_cl_check(cl_int code, const char *call)
{
    if (code == CL_SUCCESS) {
        return APUNN_OK;
    }
    return apn_fail(APUNN_ERROR_DEVICE, "%s failed with OpenCL error %d%s", call, code,
                    meaning_of(code));
}

/* ---- Loading ---- */

#define ENTRY(name) {"cl" #name, offsetof(apn_driver, name)},
typedef struct entry_point {
    const char *name;
    size_t offset;
} entry_point;

static const entry_point required[] = {APN_CL_FUNCTIONS(ENTRY)};
static const entry_point optional[] = {APN_CL_SVM_FUNCTIONS(ENTRY)};

/* Returns the name of the first function that is missing, or NULL. */
static const char *resolve(void *library, const entry_point *entries, size_t count,
                           apn_driver *driver)
{
    for (size_t index = 0; index < count; index++) {
        void *function = dlsym(library, entries[index].name);
        if (!function) {
            return entries[index].name;
        }
        memcpy((char *)driver + entries[index].offset, &function, sizeof function);
    }
    return NULL;
}

/* A thread that is left in a driver may return to this code at any time, so dlclose must not unload
 * it. That cannot wait until it happens, since such a thread may hold the dynamic linker's lock. */
static void stay_loaded(void)
{
    Dl_info self;
    if (dladdr(&listing_lock, &self) && self.dli_fname) {
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
}

static apunn_status load(const char *path, apn_driver *driver)
{
    stay_loaded();
    void *library = dlopen(path ? path : "libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library && !path) {
        /* The only name under which some Arm vendors ship theirs. */
        library = dlopen("libOpenCL.so", RTLD_NOW | RTLD_LOCAL);
    }
    if (!library) {
        return apn_fail(APUNN_ERROR_DEVICE, "no OpenCL library: %s", dlerror());
    }

    *driver = (apn_driver){0};
    const char *missing = resolve(library, required, APN_COUNT(required), driver);
    if (missing) {
        return apn_fail(APUNN_ERROR_DEVICE, "%s is no OpenCL 1.2 library: it lacks %s",
                        path ? path : "libOpenCL", missing);
    }
    if (resolve(library, optional, APN_COUNT(optional), driver)) {
        driver->SVMAlloc = NULL;
    }
    return APUNN_OK;
}

/* ---- Describing ---- */

typedef struct text {
    char bytes[1024];
} text;

/* A query that fails leaves its answer zero, which makes the device unusable if it matters. */
static void ask(const apn_driver *driver, cl_device_id id, cl_device_info what, void *answer,
                size_t size)
{
    if (driver->GetDeviceInfo(id, what, size, answer, NULL) != CL_SUCCESS) {
        memset(answer, 0, size);
    }
}

static text device_text(const apn_driver *driver, cl_device_id id, cl_device_info what)
{
    text answer = {{0}};
    ask(driver, id, what, answer.bytes, sizeof answer.bytes - 1);
    return answer;
}

static text platform_text(const apn_driver *driver, cl_platform_id id, cl_platform_info what)
{
    text answer = {{0}};
    if (driver->GetPlatformInfo(id, what, sizeof answer.bytes - 1, answer.bytes, NULL) !=
        CL_SUCCESS) {
        answer.bytes[0] = '\0';
    }
    return answer;
}

static bool is_at_least(const text *version, const char *wanted)
{
    return strncmp(version->bytes, "OpenCL ", 7) == 0 &&
           strncmp(version->bytes + 7, wanted, 3) >= 0;
}

static bool says_yes(const apn_driver *driver, cl_device_id id, cl_device_info what)
{
    cl_bool answer = CL_FALSE;
    ask(driver, id, what, &answer, sizeof answer);
    return answer;
}

static bool has_extension(const apn_driver *driver, cl_device_id id, const char *name)
{
    char names[16384] = "";
    ask(driver, id, CL_DEVICE_EXTENSIONS, names, sizeof names - 1);
    return strstr(names, name);
}

/* The kernels rely on these promises of the full profile, which the embedded one does not make. */
static const char *embedded_obstacle(const apn_driver *driver, cl_device_id id)
{
    const cl_device_fp_config needed = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    cl_device_fp_config floats = 0;
    size_t argument_bytes = 0;
    ask(driver, id, CL_DEVICE_SINGLE_FP_CONFIG, &floats, sizeof floats);
    ask(driver, id, CL_DEVICE_MAX_PARAMETER_SIZE, &argument_bytes, sizeof argument_bytes);

    if (argument_bytes < sizeof(apn_arguments) + MOST_POINTERS * sizeof(cl_ulong)) {
        return "its limit on a kernel's arguments is too small";
    }
    if (!has_extension(driver, id, "cles_khr_int64")) {
        return "it has no 64-bit integers";
    }
    if ((floats & needed) != needed) {
        return "its floats lack infinities or rounding to nearest";
    }
    return NULL;
}

static const char *obstacle(const apn_driver *driver, const apn_device_facts *facts,
                            const text *version)
{
    if (!is_at_least(version, "1.2")) {
        return "its driver is older than OpenCL 1.2";
    }
    if (!says_yes(driver, facts->id, CL_DEVICE_AVAILABLE)) {
        return "its driver says that it is not available";
    }
    if (!says_yes(driver, facts->id, CL_DEVICE_COMPILER_AVAILABLE)) {
        return "its driver has no compiler";
    }
    if (says_yes(driver, facts->id, CL_DEVICE_ENDIAN_LITTLE) !=
        (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)) {
        return "its byte order is not the CPU's";
    }
    if (facts->largest_group == 0 || facts->largest_buffer == 0) {
        return "its driver does not state its limits";
    }

    text profile = device_text(driver, facts->id, CL_DEVICE_PROFILE);
    return strstr(profile.bytes, "EMBEDDED") ? embedded_obstacle(driver, facts->id) : NULL;
}

static void describe_limits(const apn_driver *driver, const text *version, apn_device_facts *facts)
{
    cl_device_type type = 0;
    cl_uint units = 0;
    cl_uint width = 0;
    cl_device_local_mem_type local = CL_NONE;
    cl_device_svm_capabilities svm = 0;

    ask(driver, facts->id, CL_DEVICE_TYPE, &type, sizeof type);
    ask(driver, facts->id, CL_DEVICE_MAX_COMPUTE_UNITS, &units, sizeof units);
    ask(driver, facts->id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, &width, sizeof width);
    ask(driver, facts->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &facts->largest_buffer,
        sizeof facts->largest_buffer);
    ask(driver, facts->id, CL_DEVICE_MAX_WORK_GROUP_SIZE, &facts->largest_group,
        sizeof facts->largest_group);
    ask(driver, facts->id, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, &facts->largest_constants,
        sizeof facts->largest_constants);
    ask(driver, facts->id, CL_DEVICE_LOCAL_MEM_SIZE, &facts->local_bytes,
        sizeof facts->local_bytes);
    ask(driver, facts->id, CL_DEVICE_LOCAL_MEM_TYPE, &local, sizeof local);
    ask(driver, facts->id, CL_DEVICE_MAX_CLOCK_FREQUENCY, &facts->megahertz,
        sizeof facts->megahertz);
    if (driver->SVMAlloc && is_at_least(version, "2.0")) {
        ask(driver, facts->id, CL_DEVICE_SVM_CAPABILITIES, &svm, sizeof svm);
    }

    facts->report.is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0;
    facts->report.compute_units = (int)units;
    facts->serial = facts->report.is_cpu && width > 1;
    facts->local_is_dedicated = local == CL_LOCAL;
    facts->intel_gpu =
        !facts->report.is_cpu &&
        strncmp(device_text(driver, facts->id, CL_DEVICE_VENDOR).bytes, "Intel", 5) == 0;
    facts->fine_svm = (svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;
    facts->coarse_svm = (svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER) != 0;
}

static void describe(const apn_driver *driver, cl_platform_id platform, cl_device_id id,
                     apn_device_facts *facts)
{
    const text texts[] = {
        device_text(driver, id, CL_DEVICE_NAME),
        platform_text(driver, platform, CL_PLATFORM_NAME),
        device_text(driver, id, CL_DRIVER_VERSION),
        device_text(driver, id, CL_DEVICE_VERSION),
        platform_text(driver, platform, CL_PLATFORM_VERSION),
    };

    *facts = (apn_device_facts){.platform = platform, .id = id, .identity = APN_HASH_START};
    for (size_t index = 0; index < APN_COUNT(texts); index++) {
        facts->identity = apn_hash_text(facts->identity, texts[index].bytes);
    }

    apunn_device *report = &facts->report;
    *report = (apunn_device){
        .size = sizeof *report, .zero_copy = -1, .hand_off_us = {-1, -1, -1, -1, -1}};
    snprintf(report->name, sizeof report->name, "%.127s", texts[0].bytes);
    snprintf(report->platform, sizeof report->platform, "%.127s", texts[1].bytes);
    snprintf(report->driver, sizeof report->driver, "%.127s", texts[2].bytes);
    describe_limits(driver, &texts[3], facts);

    const char *reason = obstacle(driver, facts, &texts[3]);
    report->usable = !reason;
    facts->is_settled = report->usable || report->is_cpu ||
                        (texts[3].bytes[0] && says_yes(driver, id, CL_DEVICE_AVAILABLE) &&
                         facts->largest_group && facts->largest_buffer);
    snprintf(report->verdict, sizeof report->verdict, "%s", reason ? reason : "");
}

/* ---- Listing ---- */

/* Usable devices first, and among them real GPUs. */
static int compare_devices(const apunn_device *left, const apunn_device *right)
{
    int order = right->usable - left->usable;
    order = order ? order : left->is_cpu - right->is_cpu;
    order = order ? order : strcmp(left->platform, right->platform);
    order = order ? order : strcmp(left->name, right->name);
    return order ? order : strcmp(left->driver, right->driver);
}

/* Identical devices keep their driver's order, which qsort would not promise. */
static void insert_device(apn_device_facts *devices, int count, const apn_device_facts *device)
{
    for (; count > 0 && compare_devices(&device->report, &devices[count - 1].report) < 0; count--) {
        devices[count] = devices[count - 1];
    }
    devices[count] = *device;
}

typedef struct inventory {
    apn_device_facts devices[APN_MAX_DEVICES];
    int count;
    bool is_conclusive;
} inventory;

/* Whether the platform answered, and said nothing that may change by itself. */
static bool list_platform(const apn_driver *driver, cl_platform_id platform, inventory *found)
{
    cl_device_id ids[APN_MAX_DEVICES];
    cl_uint count = 0;
    cl_int code = driver->GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, APN_MAX_DEVICES, ids, &count);
    if (code != CL_SUCCESS) {
        return code == CL_DEVICE_NOT_FOUND;
    }

    bool is_settled = true;
    for (cl_uint index = 0; index < count && found->count < APN_MAX_DEVICES; index++) {
        apn_device_facts device;
        describe(driver, platform, ids[index], &device);
        insert_device(found->devices, found->count++, &device);
        is_settled &= device.is_settled;
    }
    return is_settled;
}

static apunn_status list_platforms(const apn_gpu_options *options, const apn_driver *driver,
                                   inventory *found)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    cl_int code = driver->GetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    bool is_conclusive = code == CL_SUCCESS || code == NO_PLATFORM;
    count = code == CL_SUCCESS ? APN_MIN(count, MAX_PLATFORMS) : 0;

    for (cl_uint platform = 0; platform < count; platform++) {
        APN_TRY(apn_check_stop(options));
        is_conclusive &= list_platform(driver, platforms[platform], found);
    }

    found->is_conclusive = is_conclusive;
    if (found->count == 0) {
        return apn_fail(APUNN_ERROR_DEVICE, count ? "the OpenCL drivers offer no device"
                                                  : "no OpenCL driver is installed");
    }
    return APUNN_OK;
}

static apunn_status list_devices(const apn_gpu_options *options, apn_driver *driver,
                                 inventory *found)
{
    APN_TRY(apn_check_stop(options));
    APN_TRY(load(options->library, driver));

    pthread_mutex_lock(&listing_lock);
    apunn_status status = list_platforms(options, driver, found);
    pthread_mutex_unlock(&listing_lock);
    return status;
}

apunn_status apn_gpu_list(const apn_gpu_options *options, apn_gpu_listing *listing)
{
    apn_driver driver;
    inventory found = {0};
    apunn_status status = list_devices(options, &driver, &found);

    *listing = (apn_gpu_listing){.count = found.count, .is_conclusive = found.is_conclusive};
    for (int index = 0; index < found.count; index++) {
        const apn_device_facts *facts = &found.devices[index];
        listing->devices[index] = facts->report;
        listing->claims[index] = (double)facts->report.compute_units * APN_MAX(facts->megahertz, 1);
    }
    return status;
}

apunn_status apn_driver_find(const apn_gpu_options *options, int index, apn_driver *driver,
                             apn_device_facts *facts)
{
    inventory found = {0};
    APN_TRY(list_devices(options, driver, &found));
    if (index < 0 || index >= found.count) {
        return apn_fail(APUNN_ERROR_DEVICE, "there is no OpenCL device %d", index);
    }
    *facts = found.devices[index];
    return APUNN_OK;
}
