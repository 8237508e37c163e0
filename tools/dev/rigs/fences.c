/* Mesa's mocks of the Arm GPUs' kernel drivers cannot turn a fence into a file, and Mesa then
 * crashes on any program that has a table to upload. This takes the place of libdrm's function. */
#include <fcntl.h>
#include <stdint.h>

/* NOLINTBEGIN(readability-identifier-naming) */
int drmSyncobjExportSyncFile(int device, uint32_t fence, int *file);

int drmSyncobjExportSyncFile(int device, uint32_t fence, int *file)
{
    (void)device;
    (void)fence;
    *file = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return *file < 0 ? -1 : 0;
}
/* NOLINTEND(readability-identifier-naming) */
