/* Small integer arithmetic. */
#ifndef APN_NUMBERS_H
#define APN_NUMBERS_H

#define APN_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* These evaluate their arguments more than once. */
#define APN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define APN_MAX(a, b) ((a) > (b) ? (a) : (b))
#define APN_CLAMP(value, low, high) APN_MIN(APN_MAX(value, low), high)
#define APN_DIVIDE_UP(value, step) (((value) + (step)-1) / (step))
#define APN_ROUND_UP(value, step) (APN_DIVIDE_UP(value, step) * (step))

#endif
