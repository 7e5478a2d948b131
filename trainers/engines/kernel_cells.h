/* The LSTM's and the GRU's cell. `old` and `kept` are a cell's places on the tape, before and after. */
#include "kernel_vectors.h"

/* Vectors on the tape. LSTM: i, f, g, o, c. GRU: r, z, n, the recurrent part of n, h. */
enum { KEPT = 5 };

/* Two short loops rather than a long one: the processor overlaps more of their rounds. */
INLINE void lstm_forward(int64_t rows, vec (*gates)[4], const vec *old, vec *new, float *output, int64_t stride) {
    for (int64_t row = 0; row < rows; row++) {
        vec i = sigmoid(gates[row][0]), f = sigmoid(gates[row][1]);
        vec g = hyperbolic(gates[row][2]), o = sigmoid(gates[row][3]);
        vec *kept = new + row * KEPT;
        kept[0] = i, kept[1] = f, kept[2] = g, kept[3] = o;
        kept[4] = f * old[row * KEPT + 4] + i * g;
    }
    for (int64_t row = 0; row < rows; row++)
        AT(output + row * stride) = new[row * KEPT + 3] * hyperbolic(new[row * KEPT + 4]);
}

INLINE void gru_forward(int64_t rows, vec (*gates)[4], const vec *old, vec *new, float *output, int64_t stride) {
    for (int64_t row = 0; row < rows; row++) {
        vec *kept = new + row * KEPT;
        kept[0] = sigmoid(gates[row][0]), kept[1] = sigmoid(gates[row][1]), kept[3] = gates[row][3];
    }
    for (int64_t row = 0; row < rows; row++) {
        vec *kept = new + row * KEPT, n = hyperbolic(gates[row][2] + kept[0] * kept[3]);
        kept[2] = n;
        AT(output + row * stride) = kept[4] = n + kept[1] * (old[row * KEPT + 4] - n);
    }
}

/* These write the gradients of the four columns, and return that of the cell before. */
INLINE vec lstm_backward(vec dh, vec dc, const vec *old, const vec *kept, vec *d_gates) {
    vec i = kept[0], f = kept[1], g = kept[2], o = kept[3], squashed = hyperbolic(kept[4]);
    dc += dh * o * (1.f - squashed * squashed);
    d_gates[0] = dc * g * (i * (1.f - i));
    d_gates[1] = dc * old[4] * (f * (1.f - f));
    d_gates[2] = dc * i * (1.f - g * g);
    d_gates[3] = dh * squashed * (o * (1.f - o));
    return dc * f;
}

INLINE vec gru_backward(vec dh, vec carried, const vec *old, const vec *kept, vec *d_gates) {
    vec r = kept[0], z = kept[1], n = kept[2], total = dh + carried;
    vec dn = total * (1.f - z) * (1.f - n * n);
    d_gates[0] = dn * kept[3] * (r * (1.f - r));
    d_gates[1] = total * (old[4] - n) * (z * (1.f - z));
    d_gates[2] = dn;
    d_gates[3] = dn * r;
    return total * z;
}
