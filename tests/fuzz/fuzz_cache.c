/* Fuzzes cache entries. The input is first taken as a whole file, then as the contents of an entry
 * with a right checksum, and then as a probe's figures, which the planner must be able to use. */
#include "base/cache.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "plan/figures.h"
#include "tests/support/faults/tiny_model.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { HEADER_BYTES = 48, KEY = 1 };

static char folder[] = "/tmp/apunn-fuzz-XXXXXX";
static char path[PATH_MAX];
static const apn_logger silent;
static const apn_cache cache = {folder, false, &silent};
static apunn_runner *runner;

static void require(bool condition)
{
    if (!condition) {
        abort();
    }
}

static void clean_up(void)
{
    unlink(path);
    rmdir(folder);
}

static void set_up(void)
{
    require(mkdtemp(folder) && atexit(clean_up) == 0);
    snprintf(path, sizeof path, "%s/probe-%016x.bin", folder, KEY);

    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = APUNN_BACKEND_CPU;
    options.threads = 1;

    size_t size;
    const void *bytes = tiny_model(&size);
    apunn_context *context;
    apunn_model *model;
    require(apunn_context_open(&options, &context) == APUNN_OK);
    require(apunn_model_load_memory(bytes, size, NULL, &model) == APUNN_OK);
    require(apunn_runner_open(context, model, &runner) == APUNN_OK);
    apunn_model_close(model);
    apunn_context_close(context);
}

/* Whatever is read must be exactly these contents. Returns whether anything was. */
static bool reads_as(const uint8_t *contents, size_t size)
{
    size_t found_size;
    void *found = apn_cache_read(&cache, "probe", KEY, &found_size);
    bool present = found != NULL;
    require(!present || (found_size == size && memcmp(found, contents, size) == 0));
    apn_free(found);
    return present;
}

static void plan_with(const apn_figures *figures, size_t side)
{
    apunn_figure list[64];
    size_t count = apn_figures_list(figures, list, APN_COUNT(list));
    const int64_t shape[] = {1, 3, (int64_t)side, 64};
    void *memory;
    require(count <= APN_COUNT(list) &&
            apunn_runner_input_memory(runner, 0, shape, 4, &memory) == APUNN_OK &&
            apunn_runner_simulate(runner, list, count) == APUNN_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!runner) {
        set_up();
    }

    unlink(path);
    FILE *file = fopen(path, "wb");
    require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    size_t header = APN_MIN(size, HEADER_BYTES);
    reads_as(data + header, size - header);

    unlink(path);
    apn_cache_write(&cache, "probe", KEY, data + header, size - header);
    require(reads_as(data + header, size - header));

    apn_figures figures;
    if (size - header >= sizeof figures) {
        memcpy(&figures, data + size - sizeof figures, sizeof figures);
        if (apn_figures_valid(&figures)) {
            plan_with(&figures, 4 + size % 500);
        }
    }
    return 0;
}
