/* Stands between Mesa and its own mock of the amdgpu kernel driver. The mock's nearest chip is a
 * Bonaire, a discrete GPU of the same generation; this makes it the Kalindi of an A4-5000. */
#include <dlfcn.h>
#include <libdrm/amdgpu_drm.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    PCI_DEVICE = 0x9832,
    REVISION = 0x82, /* within its family, this is what tells a Kalindi from a Kaveri */
    CLOCK_KHZ = 496000,
    COMPUTE_UNITS = 2
};

/* How often the process has handed commands to the kernel driver. Read through dlsym. */
atomic_long rig_submissions;

static int ask_mock(int file, unsigned long request, void *argument)
{
    __typeof__(ioctl) *mock = dlsym(RTLD_NEXT, "ioctl");
    return mock(file, request, argument);
}

static void shrink(struct drm_amdgpu_info_device *chip)
{
    chip->family = AMDGPU_FAMILY_KV;
    chip->device_id = PCI_DEVICE;
    chip->external_rev = REVISION;
    chip->ids_flags |= AMDGPU_IDS_FLAGS_FUSION;
    chip->max_engine_clock = CLOCK_KHZ;

    chip->num_shader_engines = 1;
    chip->num_rb_pipes = 1;
    chip->enabled_rb_pipes_mask = 1;
    chip->num_tcc_blocks = 2;

    chip->num_cu_per_sh = COMPUTE_UNITS;
    chip->cu_active_number = COMPUTE_UNITS;
    memset(chip->cu_bitmap, 0, sizeof chip->cu_bitmap);
    chip->cu_bitmap[0][0] = (1U << COMPUTE_UNITS) - 1;
}

static int answer_query(int file, struct drm_amdgpu_info *query)
{
    int status = ask_mock(file, DRM_IOCTL_AMDGPU_INFO, query);
    if (status == 0 && query->query == AMDGPU_INFO_DEV_INFO) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel takes addresses */
        shrink((struct drm_amdgpu_info_device *)(uintptr_t)query->return_pointer);
    }
    return status;
}

/* The mock cannot wrap the caller's memory. No kernel ever runs, so any buffer will do. */
static int wrap_memory(int file, struct drm_amdgpu_gem_userptr *memory)
{
    union drm_amdgpu_gem_create buffer = {.in = {.bo_size = memory->size}};
    int status = ask_mock(file, DRM_IOCTL_AMDGPU_GEM_CREATE, &buffer);
    memory->handle = buffer.out.handle;
    return status;
}

/* Mesa asks only for what concerns a display, and the mock would complain of the question. */
static int deny_capability(struct drm_get_cap *capability)
{
    capability->value = 0;
    return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);

    /* Some callers pass the request as an int, whose sign then spreads. */
    switch ((uint32_t)request) {
    case DRM_IOCTL_AMDGPU_INFO:
        return answer_query(fd, argument);
    case DRM_IOCTL_AMDGPU_GEM_USERPTR:
        return wrap_memory(fd, argument);
    case DRM_IOCTL_GET_CAP:
        if (((struct drm_get_cap *)argument)->capability == DRM_CAP_ADDFB2_MODIFIERS) {
            return deny_capability(argument);
        }
        return ask_mock(fd, request, argument);
    case DRM_IOCTL_AMDGPU_CS:
        rig_submissions++;
        return ask_mock(fd, request, argument);
    default:
        return ask_mock(fd, request, argument);
    }
}
