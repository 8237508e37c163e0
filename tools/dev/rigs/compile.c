/* Builds programs for the first OpenCL device: compile [FILE KERNEL OPTIONS]...
 * What the driver reports of each kernel goes to standard error, after whatever its compiler has
 * printed there. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static void *loader;

#define CL(function) ((__typeof__(cl##function) *)dlsym(loader, "cl" #function))

static void check(cl_int code, const char *action)
{
    if (code != CL_SUCCESS) {
        errx(1, "%s: OpenCL error %d", action, code);
    }
}

static cl_program build(cl_context context, cl_device_id device, const char *path,
                        const char *options)
{
    char *source = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&source, &capacity, '\0', file) < 0) {
        err(1, "%s", path);
    }
    fclose(file);

    cl_int code;
    const char *text = source;
    cl_program program = CL(CreateProgramWithSource)(context, 1, &text, NULL, &code);
    check(code, "creating the program");
    free(source);

    code = CL(BuildProgram)(program, 1, &device, options, NULL, NULL);
    if (code != CL_SUCCESS) {
        static char log[1 << 16];
        CL(GetProgramBuildInfo)(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        errx(1, "building with %s: OpenCL error %d\n%s", options, code, log);
    }
    return program;
}

/* Each of these facts is a size_t or a cl_ulong, which are alike on the machines that run rigs. */
static void print_fact(cl_kernel kernel, cl_kernel_work_group_info fact, const char *name)
{
    size_t value;
    check(CL(GetKernelWorkGroupInfo)(kernel, NULL, fact, sizeof value, &value, NULL), name);
    fprintf(stderr, "%s: %zu\n", name, value);
}

static void report(cl_program program, const char *name)
{
    cl_int code;
    cl_kernel kernel = CL(CreateKernel)(program, name, &code);
    check(code, "creating the kernel");

    print_fact(kernel, CL_KERNEL_WORK_GROUP_SIZE, "Largest group");
    print_fact(kernel, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, "Preferred multiple");
    print_fact(kernel, CL_KERNEL_PRIVATE_MEM_SIZE, "Private bytes");
    print_fact(kernel, CL_KERNEL_LOCAL_MEM_SIZE, "Local bytes");
    fputs("End of program\n", stderr);
}

int main(int count, char **arguments)
{
    loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (!loader) {
        errx(1, "%s", dlerror());
    }

    cl_platform_id platform;
    cl_device_id device;
    check(CL(GetPlatformIDs)(1, &platform, NULL), "finding a driver");
    check(CL(GetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");

    cl_int code;
    cl_context context = CL(CreateContext)(NULL, 1, &device, NULL, NULL, &code);
    check(code, "creating a context");

    for (int next = 1; next + 2 < count; next += 3) {
        report(build(context, device, arguments[next], arguments[next + 2]), arguments[next + 1]);
    }
    return 0;
}
