/* A small CNN written as ONNX bytes, for the C tests, which have no Python. Its input is float32
 * 1x3xHxW. It has layers, shape arithmetic, plain operators and an output of data-dependent size.
 */
#ifndef TEST_TINY_MODEL_H
#define TEST_TINY_MODEL_H

#include <stddef.h>

/* The bytes are static. The first call must not race with another. */
const void *tiny_model(size_t *size);

#endif
