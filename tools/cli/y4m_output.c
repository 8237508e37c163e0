/* Converts RGB to 4:2:0 in BT.601's limited range, which is what a reader of Y4M assumes. */
#include "y4m_output.h"

#include "console.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* Television's rates are whole numbers of 1001ths. */
static void print_ratio(char letter, double value)
{
    double denominator = fabs(value - round(value)) < 1e-6         ? 1
                         : fabs(remainder(value * 1001, 1)) < 1e-6 ? 1001
                                                                   : 1000;

    printf(" %c%.0f:%.0f", letter, fmax(round(value * denominator), 1), denominator);
}

static void convert(const struct canvas *canvas, uint8_t *luma)
{
    size_t width = (size_t)canvas->size.width, height = (size_t)canvas->size.height;
    uint8_t *blue = luma + width * height;
    uint8_t *red = blue + (width + 1) / 2 * ((height + 1) / 2);

    for (size_t i = 0; i < width * height; i++) {
        const uint8_t *rgb = canvas->pixels + 3 * i;

        luma[i] = (uint8_t)((66 * rgb[0] + 129 * rgb[1] + 25 * rgb[2] + (16 << 8) + 128) >> 8);
    }

    for (size_t y = 0; y < height; y += 2) {
        const uint8_t *upper = canvas->pixels + 3 * y * width;
        const uint8_t *lower = canvas->pixels + 3 * MIN(y + 1, height - 1) * width;

        for (size_t x = 0; x < width; x += 2) {
            size_t left = 3 * x, right = 3 * MIN(x + 1, width - 1);
            int sum[3];

            for (int i = 0; i < 3; i++) {
                sum[i] = upper[left + i] + upper[right + i] + lower[left + i] + lower[right + i];
            }
            *blue++ = (uint8_t)((112 * sum[2] - 38 * sum[0] - 74 * sum[1] + (257 << 9)) >> 10);
            *red++ = (uint8_t)((112 * sum[0] - 94 * sum[1] - 18 * sum[2] + (257 << 9)) >> 10);
        }
    }
}

bool y4m_write(struct y4m_output *output, const struct canvas *canvas, double rate,
               double pixel_aspect)
{
    struct size size = canvas->size;
    size_t bytes = apunn_frame_bytes(APUNN_FORMAT_I420, size.width, size.height);
    bool is_first = !output->planes;

    if (is_first && !(output->planes = malloc(bytes))) {
        return fail("out of memory");
    }
    if (!is_first && (size.width != output->size.width || size.height != output->size.height)) {
        return fail("--draw - writes frames of one size, and %dx%d follows %dx%d", size.width,
                    size.height, output->size.width, output->size.height);
    }

    output->size = size;
    convert(canvas, output->planes);

    begin_result();
    if (is_first) {
        printf("YUV4MPEG2 W%d H%d", size.width, size.height);
        print_ratio('F', rate);
        print_ratio('A', pixel_aspect);
        puts(" Ip C420jpeg");
    }
    puts("FRAME");
    fwrite(output->planes, 1, bytes, stdout);
    end_result();
    return true;
}
