/* The kernel for any CPU (SSE2, NEON), and what the loader asks before it picks a faster one. */
#define INSTRUCTIONS baseline
#define LANES 4
#if defined(__aarch64__)
#define TILE 4
#else
#define TILE 2
#endif
#include "kernel_training.h"

int64_t source_digest(void) { return SOURCE_DIGEST; }

/* How many of baseline, avx2 and avx512 this CPU runs. */
int64_t instruction_sets(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return __builtin_cpu_supports("avx512f") ? 3 : 2;
#endif
    return 1;
}
