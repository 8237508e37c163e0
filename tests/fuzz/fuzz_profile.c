/* Fuzzes the reader of machine profiles, through to the figures that the planner would get. */
#include "plan/figures.h"
#include "tools/cli/machine.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    apn_figures figures = apn_figures_guess(APUNN_ISA_SCALAR, 1, 1 << 20);
    struct machine machine;

    if (machine_parse((const char *)data, size, &machine)) {
        apn_figures_assign(&figures, machine.figures, machine.figure_count);
    }
    if (!apn_figures_valid(&figures)) {
        abort();
    }

    machine_free(&machine);
    return 0;
}
