/* What the methods share that compute on bytes, but for the product. */
#ifndef APN_CPU_BYTES_H
#define APN_CPU_BYTES_H

#include "cpu/window.h"
#include "kernels/cpu/bytes.h"

/* The kernels round before they saturate, so a result must stay within so many steps. A layer with
 * scales so far apart that it may not is left to the widened method. */
#define APN_MOST_STEPS 0x1p30

/* Whether the layer has only bytes, and each input's whole range is within APN_MOST_STEPS. */
bool apn_stays_in_bytes(const apn_layer *layer);

/* Sets the prepared layer's entries to what each byte of `from` becomes in `to`, through a uniform
 * SCALE's arithmetic and the layer's activation and table. Each side is exclusive-ored with its
 * flip. The entries stay NULL if they would change nothing. */
apunn_status apn_tabulate(apn_cpu_layer *prepared, apn_number_format from, int from_flip,
                          apn_number_format to, int to_flip);

/* Puts the band's channels of a row of rounded results through the layer's table, if it has one. */
void apn_look_up_row(const apn_cpu_layer *prepared, const apn_band *band, uint8_t *row, int width);

/* From the format of one of the layer's inputs to its own, in place or not. */
void apn_rescale(const apn_cpu_layer *prepared, int input, uint8_t *to, const uint8_t *from,
                 ptrdiff_t count);

/* The same channels of each of `count` pixels. */
static inline void apn_copy_bytes(const apn_cpu_layer *prepared, uint8_t *to, ptrdiff_t stride,
                                  apn_byte_source from, int count, int channels)
{
    const apn_byte_source sources[2] = {from, from};
    prepared->kernels->bytes->move(to, stride, count, channels, APN_MOVE_COPY, sources);
}

#endif
