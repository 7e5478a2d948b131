/* Vectors of LANES floats: the activations, and the one matrix product that every pass is made of. */
#include <stdint.h>

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define AT(pointer) (*(vec *)(pointer))

INLINE vec splat(float x) { return x - (vec){0}; }

/* A NaN stays one, so that a diverged training shows. */
INLINE vec clamp(vec x, float limit) {
    vec high = splat(limit), low = splat(-limit);
#if defined(MINIMUM)
    return MAXIMUM(low, MINIMUM(high, x)); /* these give their second operand if either is NaN */
#else
    bits above = (bits)(x > high), below = (bits)(x < low);
    return (vec)((above & (bits)high) | (below & (bits)low) | (~(above | below) & (bits)x));
#endif
}

/* e^x - 1 rather than e^x, so that tanh keeps its relative accuracy near 0. x = n ln 2 + r. */
INLINE vec exp_less_one(vec x) {
    const float rounder = 0x1.8p23f + 127; /* the sum's low bits are n's biased exponent */
    x = clamp(x, 87);
    vec shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    vec r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;
    vec series = r * (1.f / 5040) + 1.f / 720;
    series = (((series * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6) * r + 0.5f;
    vec power = (vec)((bits)shifted << 23);
    return (series * (r * r) + r) * power + (power - 1.f);
}

INLINE vec sigmoid(vec x) { return 1.f / (exp_less_one(-x) + 2.f); }

INLINE vec hyperbolic(vec x) {
    vec e = exp_less_one(x + x);
    return e / (e + 2.f);
}

/* out[m][n] = sum over k of a[m * a_row + k * a_step] * b[k * b_step + n * LANES ...].
   `rows` and `columns` are constants where it is called, so the sums stay in registers.
   Each round also asks for `ahead + k * ahead_step`, which spreads the tape's traffic over the arithmetic. */
INLINE void product(int rows, int columns, int64_t depth, const float *a, int64_t a_row, int64_t a_step,
                    const float *b, int64_t b_step, vec *out, const char *ahead, int64_t ahead_step) {
    vec sums[4 * TILE];
    UNROLLED for (int i = 0; i < rows * columns; i++) sums[i] = (vec){0};
    for (int64_t k = 0; k < depth; k++, a += a_step, b += b_step, ahead += ahead_step) {
        if (ahead_step) __builtin_prefetch(ahead, 0, 2);
        UNROLLED for (int m = 0; m < rows; m++) {
            vec factor = splat(a[m * a_row]);
            UNROLLED for (int n = 0; n < columns; n++) sums[m * columns + n] += factor * AT(b + n * LANES);
        }
    }
    UNROLLED for (int i = 0; i < rows * columns; i++) out[i] = sums[i];
}
