/* The kernel for AVX2. */
#if defined(__x86_64__)
#include <immintrin.h>
#include <math.h>
#include <string.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define INSTRUCTIONS avx2
#define LANES 8
#define TILE 2
#define MINIMUM _mm256_min_ps
#define MAXIMUM _mm256_max_ps
#include "kernel_training.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
