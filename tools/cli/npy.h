/* Reads and writes NumPy's .npy files. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "array.h"

enum { NPY_FIRST_BYTE = 0x93 };

/* Takes versions 1 to 3, either byte order, and C or Fortran order. */
bool npy_parse(const uint8_t *data, size_t size, struct array *array);

/* These two name the file in a failure. */
bool npy_read(const char *path, struct array *array);
bool npy_write(const char *path, const apunn_tensor *tensor);

#endif
