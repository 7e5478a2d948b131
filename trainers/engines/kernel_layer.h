/* One recurrent layer at one time step, forward and backward, for up to ROWS windows.

   The lanes of a vector are hidden units. A *block* is LANES units with their four gates side by side,
   so that one tile of the product holds all that a cell needs. A row of the layer's input is
   [its own last output | the layer below, or the sample | 1], which makes the two weight matrices and
   the biases one matrix. Units that only pad a block have zero weights, and stay zero.

   A GRU fits the same frame. Its candidate takes two of the four columns, one for the part from below and
   one for the recurrent part, which the reset gate scales. Its "cell" is a copy of its output. */
#include <string.h>

#include "kernel_cells.h"

enum {
    ROWS = 32,         /* windows that go through time together, whatever the batch size */
    BLOCK = 4 * LANES, /* gate columns of a block */
};

typedef struct {
    int64_t gates;         /* 4 for an LSTM, 3 for a GRU */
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
INLINE int64_t weight_index(const Layer *l, int64_t gate, int64_t unit) {
    return unit / LANES * l->stride * BLOCK + gate * LANES + unit % LANES;
}
INLINE int64_t recurrent_gate(const Layer *l, int64_t gate) { return gate + (l->gates == 3 && gate == 2); }
INLINE int64_t layer_parameters(const Layer *l) { return l->gates * l->hidden * (l->inputs + l->hidden + 2); }

/* `weights` are as PyTorch orders them: weight_ih, weight_hh, bias_ih, bias_hh. */
static void pack(const Layer *l, const float *weights) {
    const int64_t H = l->hidden, I = l->inputs, rows = l->gates * H, one = (l->depth - 1) * BLOCK;
    const float *recurrent = weights + rows * I, *bias = recurrent + rows * H;
    for (int64_t row = 0, gate = 0; gate < l->gates; gate++)
        for (int64_t unit = 0; unit < H; unit++, row++) {
            float *below = l->forward + weight_index(l, gate, unit);
            float *own = l->forward + weight_index(l, recurrent_gate(l, gate), unit);
            for (int64_t k = 0; k < H; k++) own[k * BLOCK] = recurrent[row * H + k];
            for (int64_t k = 0; k < I; k++) below[(l->units + k) * BLOCK] = weights[row * I + k];
            own[one] = 0, below[one] = bias[row], own[one] += bias[rows + row];
        }
}

static void prepare_backward(const Layer *l) {
    const int64_t columns = 4 * l->units;
    for (int64_t first = 0; first < l->returned; first += 2 * LANES) {
        const int64_t count = l->returned - first < 2 * LANES ? LANES : 2 * LANES;
        for (int64_t column = 0; column < columns; column++) {
            const float *from = l->forward + (column / BLOCK * l->stride + first) * BLOCK + column % BLOCK;
            float *to = l->backward + first * columns + column * 2 * LANES;
            for (int64_t k = 0; k < count; k++) to[k] = from[k * BLOCK];
        }
    }
    memset(l->gradient, 0, sizeof(float) * columns * l->stride);
}

static void unpack(const Layer *l, float *gradient) {
    const int64_t H = l->hidden, I = l->inputs, rows = l->gates * H, one = (l->depth - 1) * BLOCK;
    float *recurrent = gradient + rows * I, *bias = recurrent + rows * H;
    for (int64_t row = 0, gate = 0; gate < l->gates; gate++)
        for (int64_t unit = 0; unit < H; unit++, row++) {
            const float *below = l->gradient + weight_index(l, gate, unit);
            const float *own = l->gradient + weight_index(l, recurrent_gate(l, gate), unit);
            for (int64_t k = 0; k < H; k++) recurrent[row * H + k] = own[k * BLOCK];
            for (int64_t k = 0; k < I; k++) gradient[row * I + k] = below[(l->units + k) * BLOCK];
            bias[row] = below[one], bias[rows + row] = own[one];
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
        if (l->gates == 4)
            lstm_forward(rows, gates, old, new, output + unit, stride);
        else
            gru_forward(rows, gates, old, new, output + unit, stride);
    }
}

/* From the gradients of the output and the cells to those of the gates. False if all were zero. */
static int through_cells(const Layer *l, int64_t rows, int64_t time) {
    const int64_t stride = l->stride, wide = gate_stride(l);
    const float *d_input = l->d_input;
    float *d_gates = l->d_gates;
    const int lstm = l->gates == 4;
    bits seen = {0};
    for (int64_t unit = 0; unit < l->units; unit += LANES) {
        const vec *old = (vec *)(tape_at(l, time) + unit * ROWS * KEPT);
        const vec *kept = (vec *)(tape_at(l, time + 1) + unit * ROWS * KEPT);
        vec *d_cell = (vec *)(l->d_cell + unit * ROWS);
        for (int64_t row = 0; row < rows; row++, old += KEPT, kept += KEPT) {
            vec dh = AT(d_input + row * stride + unit), *to = (vec *)(d_gates + row * wide + 4 * unit);
            seen |= (bits)dh | (bits)d_cell[row];
            d_cell[row] = lstm ? lstm_backward(dh, d_cell[row], old, kept, to)
                               : gru_backward(dh, d_cell[row], old, kept, to);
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
