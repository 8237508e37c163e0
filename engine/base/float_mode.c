/* Sets and restores the floating-point mode of each architecture. */
#include "base/float_mode.h"

#if defined(__SSE__)

#include <xmmintrin.h>

enum { ALL_EXCEPTIONS_MASKED = 0x1f80, FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };

/* The x87 unit has a mode of its own, which strtod, printf and OpenCL compilers follow. */
static const uint16_t x87_default = 0x37f;

/* Writing a mode stalls the core, so a call from within the library writes none. */
static void set_sse(unsigned mode)
{
    if (_mm_getcsr() != mode) {
        _mm_setcsr(mode);
    }
}

uint64_t apn_float_mode_enter(void)
{
    enum { FLAGS = 0x3f };
    unsigned sse = _mm_getcsr();
    set_sse(ALL_EXCEPTIONS_MASKED | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO | (sse & FLAGS));

    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    if (x87 != x87_default) {
        __asm__ volatile("fldcw %0" : : "m"(x87_default));
    }
    return (uint64_t)x87 << 32 | sse;
}

void apn_float_mode_restore(uint64_t mode)
{
    set_sse((unsigned)mode);

    /* A flag that is left set would trap as soon as it is unmasked. */
    uint16_t x87 = (uint16_t)(mode >> 32);
    if (x87 != x87_default) {
        __asm__ volatile("fnclex\n\tfldcw %0" : : "m"(x87));
    }
}

#elif defined(__aarch64__)

enum { FLUSH_TO_ZERO = 1 << 24 };

uint64_t apn_float_mode_enter(void)
{
    uint64_t control;
    uint64_t flags;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(flags));
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)FLUSH_TO_ZERO));
    return control << 32 | flags;
}

void apn_float_mode_restore(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(mode >> 32), "r"(mode & UINT32_MAX));
}

#elif defined(__ARM_FP)

enum { FLUSH_TO_ZERO = 1 << 24 };

uint64_t apn_float_mode_enter(void)
{
    uint32_t former;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(former));
    __asm__ volatile("vmsr fpscr, %0" : : "r"(FLUSH_TO_ZERO));
    return former;
}

void apn_float_mode_restore(uint64_t mode)
{
    __asm__ volatile("vmsr fpscr, %0" : : "r"((uint32_t)mode));
}

#else

#include <fenv.h>

/* Of the other architectures, only the rounding is known to matter. */
uint64_t apn_float_mode_enter(void)
{
    int former = fegetround();
    fesetround(FE_TONEAREST);
    return (uint64_t)former;
}

void apn_float_mode_restore(uint64_t mode)
{
    fesetround((int)mode);
}

#endif
