/* Sums and samples the byte of each pixel that says how bright it is. */
#include "luma.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <string.h>

/* Sixteen bytes, two in each lane. */
typedef uint16_t byte_pairs __attribute__((vector_size(16)));

enum { LOW_BYTE = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : 1 };

apn_luma apn_luma_of(const apn_picture *picture)
{
    static const struct {
        int step, offset;
    } packed[] = {
        [APUNN_FORMAT_RGB] = {3, 1},  [APUNN_FORMAT_BGR] = {3, 1},  [APUNN_FORMAT_RGBA] = {4, 1},
        [APUNN_FORMAT_BGRA] = {4, 1}, [APUNN_FORMAT_YUYV] = {2, 0}, [APUNN_FORMAT_UYVY] = {2, 1}};

    const apunn_frame *frame = &picture->frame;
    apn_luma luma = {frame->plane[0], frame->stride[0], 1, 0, 0, 0, frame->width, frame->height};

    if ((size_t)frame->format < APN_COUNT(packed) && packed[frame->format].step > 0) {
        luma.step = packed[frame->format].step;
        luma.offset = packed[frame->format].offset;
    }
    if (frame->region.width > 0) {
        luma.x = frame->region.x;
        luma.y = frame->region.y;
        luma.width = frame->region.width;
        luma.height = frame->region.height;
        luma.first += luma.y * luma.stride + (ptrdiff_t)luma.x * luma.step;
    }
    return luma;
}

static float mean_of_block(const apn_luma *luma, const uint8_t *corner)
{
    int sum = 0;
    for (int y = 0; y < APN_BLOCK_SIDE; y++) {
        for (int x = 0; x < APN_BLOCK_SIDE; x++) {
            sum += corner[y * luma->stride + x * luma->step + luma->offset];
        }
    }
    return (float)sum / (APN_BLOCK_SIDE * APN_BLOCK_SIDE);
}

/* Two blocks side by side are `step` vectors wide. Inlined, so that `step` is a constant. */
static inline __attribute__((always_inline)) void
means_of_two_blocks(const apn_luma *luma, const uint8_t *corner, int step, float means[2])
{
    byte_pairs columns[2][4];

    for (int vector = 0; vector < step; vector++) {
        byte_pairs low = {0};
        byte_pairs high = {0};

#pragma GCC unroll 8
        for (int y = 0; y < APN_BLOCK_SIDE; y++) {
            byte_pairs pairs;
            memcpy(&pairs, corner + y * luma->stride + vector * sizeof pairs, sizeof pairs);
            low += pairs & 0xFF;
            high += pairs >> 8;
        }
        columns[LOW_BYTE][vector] = low;
        columns[!LOW_BYTE][vector] = high;
    }

    uint16_t sums[2][4 * APN_BLOCK_SIDE];
    memcpy(sums[0], columns[0], step * sizeof(byte_pairs));
    memcpy(sums[1], columns[1], step * sizeof(byte_pairs));

    for (int block = 0; block < 2; block++) {
        int sum = 0;

#pragma GCC unroll 8
        for (int x = 0; x < APN_BLOCK_SIDE; x++) {
            int byte = (block * APN_BLOCK_SIDE + x) * step + (step > 1 ? luma->offset : 0);
            sum += sums[byte & 1][byte >> 1];
        }
        means[block] = (float)sum / (APN_BLOCK_SIDE * APN_BLOCK_SIDE);
    }
}

void apn_luma_blocks(const apn_luma *luma, float *means)
{
    int columns = luma->width / APN_BLOCK_SIDE;
    ptrdiff_t block_bytes = (ptrdiff_t)APN_BLOCK_SIDE * luma->step;

    for (int y = 0; y + APN_BLOCK_SIDE <= luma->height; y += APN_BLOCK_SIDE, means += columns) {
        for (int column = 0; column < columns; column += 2) {
            const uint8_t *corner = luma->first + y * luma->stride + column * block_bytes;

            if (column + 1 == columns) {
                means[column] = mean_of_block(luma, corner);
            } else if (luma->step == 1) {
                means_of_two_blocks(luma, corner, 1, means + column);
            } else if (luma->step == 2) {
                means_of_two_blocks(luma, corner, 2, means + column);
            } else if (luma->step == 3) {
                means_of_two_blocks(luma, corner, 3, means + column);
            } else {
                means_of_two_blocks(luma, corner, 4, means + column);
            }
        }
    }
}

/* Also turns NaN into a pixel. */
static int pixel_at(float position, int length)
{
    return position > 0 ? (int)APN_MIN(position, (float)(length - 1)) : 0;
}

void apn_luma_sample(const apn_picture *picture, apunn_box box, float *values)
{
    enum { SAMPLES = 2, SIDE = SAMPLES * APN_SAMPLED_SIDE };

    /* A picture is turned by quarters, so each of its axes runs along one of the stored ones. */
    apn_luma luma = apn_luma_of(picture);
    const double *to_stored = picture->to_stored.m;
    bool is_turned = to_stored[0] == 0;
    ptrdiff_t across[SIDE] = {0};
    ptrdiff_t down[SIDE] = {0};

    for (int i = 0; i < SIDE; i++) {
        float share = ((float)i + 0.5F) / (float)SIDE;
        double x = box.x + share * box.width;
        double y = box.y + share * box.height;
        float column = (float)(to_stored[0] * x + to_stored[1] * y + to_stored[2] - luma.x);
        float row = (float)(to_stored[3] * x + to_stored[4] * y + to_stored[5] - luma.y);

        (is_turned ? down : across)[i] = (ptrdiff_t)pixel_at(column, luma.width) * luma.step;
        (is_turned ? across : down)[i] = pixel_at(row, luma.height) * luma.stride;
    }

    for (int y = 0; y < SIDE; y += SAMPLES) {
        const uint8_t *upper = luma.first + luma.offset + down[y];
        const uint8_t *lower = luma.first + luma.offset + down[y + 1];

        for (int x = 0; x < SIDE; x += SAMPLES) {
            int sum =
                upper[across[x]] + upper[across[x + 1]] + lower[across[x]] + lower[across[x + 1]];
            *values++ = (float)sum / (SAMPLES * SAMPLES);
        }
    }
}
