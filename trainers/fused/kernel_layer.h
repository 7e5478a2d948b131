/* One LSTM layer at one time step, forward and backward, for up to ROWS windows.

   The lanes of a vector are hidden units. A *block* is LANES units with their four gates side by side,
   so that one tile of the product holds all that a cell needs. A row of the layer's input is
   [its own last output | the layer below, or the sample | 1], which makes the two weight matrices and
   the biases one matrix. Units that only pad a block have zero weights, and stay zero. */
#include <string.h>

#include "kernel_vectors.h"

enum {
    ROWS = 32,         /* windows that go through time together, whatever the batch size */
    BLOCK = 4 * LANES, /* gate columns of a block */
    KEPT = 5,          /* vectors on the tape for each cell: i, f, g, o, c */
};

typedef struct {
    int64_t hidden, units; /* without and with padding */
    int64_t inputs;        /* what it reads from below, without padding */
    int64_t depth, stride; /* of an input row: the columns in use, and the distance to the next */
    int64_t returned;      /* columns of an input row that get a gradient */
    float *forward;        /* weights [block][stride][BLOCK] */
    float *backward;       /* weights [pair of vectors in `returned`][4 * units][2 * LANES] */
    float *gradient;       /* as `forward` */
    float *input;          /* [time][ROWS][stride] */
    float *tape;           /* [time][block][ROWS][KEPT][LANES]; time 0 is the zero state */
    float *d_input;        /* [ROWS][stride] */
    float *d_cell;         /* [block][ROWS][LANES] */
    float *d_gates;        /* [ROWS][gate_stride] */
} Layer;

/* Not a power of two, or the rows would fight for the same cache sets. */
INLINE int64_t gate_stride(const Layer *l) { return 4 * l->units + 16; }
INLINE float *input_at(const Layer *l, int64_t time) { return l->input + time * ROWS * l->stride; }
INLINE float *tape_at(const Layer *l, int64_t time) { return l->tape + time * ROWS * KEPT * l->units; }
INLINE int64_t gate_column(int64_t gate, int64_t unit) {
    return unit / LANES * BLOCK + gate * LANES + unit % LANES;
}
INLINE int64_t forward_index(const Layer *l, int64_t column) {
    return column / BLOCK * l->stride * BLOCK + column % BLOCK;
}
INLINE int64_t layer_parameters(const Layer *l) { return 4 * l->hidden * (l->inputs + l->hidden + 2); }

/* `weights` are as nn.LSTM orders them: weight_ih, weight_hh, bias_ih, bias_hh. */
static void pack(const Layer *l, const float *weights, int training) {
    const int64_t H = l->hidden, I = l->inputs, U = l->units;
    const float *recurrent = weights + 4 * H * I, *bias = recurrent + 4 * H * H;
    for (int64_t gate = 0, row = 0; gate < 4; gate++)
        for (int64_t unit = 0; unit < H; unit++, row++) {
            const int64_t column = gate_column(gate, unit);
            float *to = l->forward + forward_index(l, column);
            for (int64_t k = 0; k < H; k++) to[k * BLOCK] = recurrent[row * H + k];
            for (int64_t k = 0; k < I; k++) to[(U + k) * BLOCK] = weights[row * I + k];
            to[(l->depth - 1) * BLOCK] = bias[row] + bias[4 * H + row];
            for (int64_t first = 0; training && first < l->returned; first += 2 * LANES)
                for (int64_t k = 0; k < 2 * LANES && first + k < l->returned; k++)
                    l->backward[first * 4 * U + column * 2 * LANES + k] = to[(first + k) * BLOCK];
        }
    if (training) memset(l->gradient, 0, sizeof(float) * 4 * U * l->stride);
}

static void unpack(const Layer *l, float *gradient) {
    const int64_t H = l->hidden, I = l->inputs;
    float *recurrent = gradient + 4 * H * I, *bias = recurrent + 4 * H * H;
    for (int64_t gate = 0, row = 0; gate < 4; gate++)
        for (int64_t unit = 0; unit < H; unit++, row++) {
            const float *from = l->gradient + forward_index(l, gate_column(gate, unit));
            for (int64_t k = 0; k < H; k++) recurrent[row * H + k] = from[k * BLOCK];
            for (int64_t k = 0; k < I; k++) gradient[row * I + k] = from[(l->units + k) * BLOCK];
            bias[row] = bias[4 * H + row] = from[(l->depth - 1) * BLOCK];
        }
}

/* Reads the input and the cells at `now`; writes the output and the tape at `next`. */
static void step_forward(const Layer *l, int64_t rows, int64_t now, int64_t next) {
    const int64_t stride = l->stride, depth = l->depth;
    const int64_t pace = sizeof(vec) * TILE * KEPT / depth + 1;
    const float *input = input_at(l, now);
    float *output = input_at(l, next);
    for (int64_t unit = 0; unit < l->units; unit += LANES) {
        const vec *old = (vec *)(tape_at(l, now) + unit * ROWS * KEPT);
        vec *new = (vec *)(tape_at(l, next) + unit * ROWS * KEPT);
        vec gates[ROWS][4];
        for (int64_t row = 0; row < rows; row += TILE)
            product(TILE, 4, depth, input + row * stride, stride, 1, l->forward + 4 * unit * stride, BLOCK,
                    gates[row], (char *)(new + row * KEPT), pace);
        /* Two short loops rather than a long one: the processor overlaps more of their rounds. */
        for (int64_t row = 0; row < rows; row++) {
            vec i = sigmoid(gates[row][0]), f = sigmoid(gates[row][1]);
            vec g = hyperbolic(gates[row][2]), o = sigmoid(gates[row][3]);
            vec *kept = new + row * KEPT;
            kept[0] = i, kept[1] = f, kept[2] = g, kept[3] = o;
            kept[4] = f * old[row * KEPT + 4] + i * g;
        }
        for (int64_t row = 0; row < rows; row++)
            AT(output + row * stride + unit) = new[row * KEPT + 3] * hyperbolic(new[row * KEPT + 4]);
    }
}

/* From the gradients of the output and the cells to those of the gates. False if all were zero. */
static int through_cells(const Layer *l, int64_t rows, int64_t time) {
    const int64_t stride = l->stride, wide = gate_stride(l);
    const float *d_input = l->d_input;
    float *d_gates = l->d_gates;
    bits seen = {0};
    for (int64_t unit = 0; unit < l->units; unit += LANES) {
        const vec *old = (vec *)(tape_at(l, time) + unit * ROWS * KEPT);
        const vec *kept = (vec *)(tape_at(l, time + 1) + unit * ROWS * KEPT);
        vec *d_cell = (vec *)(l->d_cell + unit * ROWS);
        for (int64_t row = 0; row < rows; row++, old += KEPT, kept += KEPT) {
            vec i = kept[0], f = kept[1], g = kept[2], o = kept[3], squashed = hyperbolic(kept[4]);
            vec dh = AT(d_input + row * stride + unit);
            vec dc = d_cell[row] + dh * o * (1.f - squashed * squashed);
            vec *to = (vec *)(d_gates + row * wide + 4 * unit);
            to[0] = dc * g * (i * (1.f - i));
            to[1] = dc * old[4] * (f * (1.f - f));
            to[2] = dc * i * (1.f - g * g);
            to[3] = dh * squashed * (o * (1.f - o));
            d_cell[row] = dc * f;
            seen |= (bits)dh | (bits)dc;
        }
    }
    uint32_t any = 0;
    for (int lane = 0; lane < LANES; lane++) any |= seen[lane];
    return (any << 1) != 0; /* -0 is zero too */
}

INLINE void to_input(const Layer *l, int64_t rows, int64_t first, int columns) {
    const int64_t stride = l->stride, wide = gate_stride(l), depth = 4 * l->units;
    for (int64_t row = 0; row < rows; row += 2 * TILE) {
        vec sums[4 * TILE];
        float *to = l->d_input + row * stride + first;
        product(2 * TILE, columns, depth, l->d_gates + row * wide, wide, 1, l->backward + first * depth,
                2 * LANES, sums, 0, 0);
        UNROLLED for (int m = 0; m < 2 * TILE; m++)
            UNROLLED for (int n = 0; n < columns; n++) AT(to + m * stride + n * LANES) = sums[m * columns + n];
    }
}

static void to_weights(const Layer *l, int64_t rows, int64_t time) {
    const int64_t stride = l->stride, wide = gate_stride(l), depth = l->depth;
    /* Meanwhile the tape of the step before is fetched. */
    const int64_t rounds = l->units / LANES * ((depth + TILE - 1) / TILE) * rows;
    const int64_t pace = sizeof(float) * ROWS * KEPT * l->units / rounds + 1;
    const char *ahead = (char *)tape_at(l, time ? time - 1 : 0);
    const float *input = input_at(l, time);
    for (int64_t unit = 0; unit < l->units; unit += LANES)
        for (int64_t k = 0; k < depth; k += TILE, ahead += pace * rows) {
            vec sums[4 * TILE], *to = (vec *)(l->gradient + 4 * unit * stride + k * BLOCK);
            product(TILE, 4, rows, input + k, 1, stride, l->d_gates + 4 * unit, wide, sums, ahead, pace);
            UNROLLED for (int i = 0; i < 4 * TILE; i++) to[i] += sums[i];
        }
}

/* Replaces the gradient of the output in `d_input` by that of the input. False if no gradient was left. */
static int step_backward(const Layer *l, int64_t rows, int64_t time) {
    const int alive = through_cells(l, rows, time);
    const char *input = (char *)input_at(l, time);
    for (int64_t byte = 0; byte < 4 * rows * l->stride; byte += 64) __builtin_prefetch(input + byte, 0, 2);
    int64_t first = 0;
    for (; first + 2 * LANES <= l->returned; first += 2 * LANES) to_input(l, rows, first, 2);
    if (first < l->returned) to_input(l, rows, first, 1);
    to_weights(l, rows, time);
    return alive;
}
