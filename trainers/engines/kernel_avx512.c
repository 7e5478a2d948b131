/* The kernel for AVX-512. */
#if defined(__x86_64__)
#include <immintrin.h>
#include <math.h>
#include <string.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx2,fma")
#endif

#define INSTRUCTIONS avx512
#define LANES 16
#define TILE 4
#define MINIMUM _mm512_min_ps
#define MAXIMUM _mm512_max_ps
#include "kernel_training.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
