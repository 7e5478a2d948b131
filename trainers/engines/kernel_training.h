/* A whole pass of the network over a batch, and the optimiser's step. Included once per instruction set.

   It allocates nothing, keeps no state, and sums in a fixed order: the same call gives the same bits. */
#include <math.h>

#include "kernel.h"
#include "kernel_layer.h"

/* The windows `first` to `first + count` of a batch. `rows` pads them to whole tiles, with no gradient. */
typedef struct {
    int64_t first, count, rows;
} Slice;

INLINE int64_t rounded(int64_t n, int64_t multiple) { return (n + multiple - 1) / multiple * multiple; }

static float *take(float *workspace, int64_t *used, int64_t floats) {
    float *part = workspace ? workspace + *used : 0;
    *used += rounded(floats, 16);
    return part;
}

/* Lays the layers out in the workspace. Returns the number of floats that they need. */
static int64_t lay_out(const Problem *p, Layer *layers) {
    const int64_t units = rounded(p->hidden, LANES), times = p->length + 2;
    int64_t used = 0;
    for (int64_t index = 0; index < p->layers; index++) {
        Layer *l = layers + index;
        l->gates = p->gates, l->hidden = p->hidden, l->units = units;
        l->inputs = index ? p->hidden : p->channels;
        l->depth = units + (index ? units : p->channels) + 1;
        l->stride = rounded(l->depth, 16);
        l->returned = index ? 2 * units : units;
        l->forward = take(p->workspace, &used, 4 * units * l->stride);
        l->backward = take(p->workspace, &used, 4 * units * rounded(l->returned, 2 * LANES));
        l->gradient = take(p->workspace, &used, 4 * units * l->stride);
        l->d_input = take(p->workspace, &used, ROWS * l->stride);
        l->d_cell = take(p->workspace, &used, ROWS * units);
        l->d_gates = take(p->workspace, &used, ROWS * gate_stride(l));
        l->input = take(p->workspace, &used, times * ROWS * l->stride);
        l->tape = take(p->workspace, &used, times * ROWS * KEPT * units);
    }
    return used;
}

/* The dropout factors on the output of layer `index`, for one window at one time. */
INLINE const float *factors(const Problem *p, const Batch *b, int64_t index, int64_t time, int64_t window) {
    return b->between ? b->between + ((index * p->length + time) * b->size + window) * p->hidden : 0;
}

/* Where the state after `time` steps is kept. Without a backward pass, two places take turns. */
INLINE int64_t place(const Batch *b, int64_t time) { return b->labels || !time ? time : 1 + time % 2; }

static void fill_input(const Problem *p, const Batch *b, const Layer *l, int64_t index, Slice s, int64_t time) {
    for (int64_t row = 0; row < s.rows; row++) {
        const int64_t window = s.first + (row < s.count ? row : 0);
        float *restrict to = input_at(l, place(b, time)) + row * l->stride + l->units;
        to[l->depth - l->units - 1] = 1;
        if (!index) {
            const float *sample = p->values + (b->starts[window] + time) * p->channels;
            for (int64_t k = 0; k < p->channels; k++) to[k] = (sample[k] - p->centre[k]) / p->scale[k];
            continue;
        }
        const float *below = input_at(l - 1, place(b, time + 1)) + row * l[-1].stride;
        const float *keep = factors(p, b, index - 1, time, window);
        for (int64_t k = 0; k < p->hidden; k++) to[k] = keep ? below[k] * keep[k] : below[k];
    }
}

static void run_forward(const Problem *p, const Batch *b, const Layer *layers, Slice s) {
    for (int64_t time = 0; time < p->length; time++)
        for (int64_t index = 0; index < p->layers; index++) {
            fill_input(p, b, layers + index, index, s, time);
            step_forward(layers + index, s.rows, place(b, time), place(b, time + 1));
        }
}

/* Once every gradient is exactly zero, the earlier steps would add only zeros, and are left out. */
static void run_backward(const Problem *p, const Batch *b, const Layer *layers, Slice s) {
    int alive = 1;
    for (int64_t time = p->length - 1; alive && time >= 0; time--) {
        alive = 0;
        for (int64_t index = p->layers - 1; index >= 0; index--) {
            const Layer *l = layers + index;
            alive |= step_backward(l, s.rows, time);
            for (int64_t row = 0; index && row < s.count; row++) {
                const float *from = l->d_input + row * l->stride + l->units;
                const float *keep = factors(p, b, index - 1, time, s.first + row);
                float *restrict to = l[-1].d_input + row * l[-1].stride;
                for (int64_t k = 0; k < p->hidden; k++) to[k] += keep ? from[k] * keep[k] : from[k];
            }
        }
    }
}

static float dot(const float *a, const float *b, int64_t n) {
    float sums[8] = {0}, total = 0;
    int64_t k = 0;
    for (; k + 8 <= n; k += 8)
        for (int lane = 0; lane < 8; lane++) sums[lane] += a[k + lane] * b[k + lane];
    for (; k < n; k++) total += a[k] * b[k];
    for (int lane = 0; lane < 8; lane++) total += sums[lane];
    return total;
}

/* One window's cross-entropy times `share`, with its gradients for the head and for the head's input. */
static float head_backward(const Problem *p, const float *head, const float *output, const float *logits,
                           int64_t label, float share, float *restrict d_head, float *restrict d_output) {
    const int64_t H = p->hidden, K = p->classes;
    float top = logits[0], sum = 0;
    for (int64_t c = 1; c < K; c++) top = logits[c] > top ? logits[c] : top;
    for (int64_t c = 0; c < K; c++) sum += expf(logits[c] - top);
    for (int64_t c = 0; c < K; c++) {
        const float d = (expf(logits[c] - top) / sum - (c == label)) * share;
        for (int64_t k = 0; k < H; k++) d_head[c * H + k] += d * output[k], d_output[k] += d * head[c * H + k];
        d_head[K * H + c] += d;
    }
    return (logf(sum) - (logits[label] - top)) * share;
}

static double run_head(const Problem *p, const Batch *b, const Layer *top, Slice s, const float *head,
                       float *d_head, double total_weight) {
    const int64_t H = p->hidden, K = p->classes;
    double loss = 0;
    for (int64_t row = 0, window = s.first; row < s.count; row++, window++) {
        float *output = input_at(top, place(b, p->length)) + row * top->stride;
        float *logits = b->logits + window * K, *d_output = top->d_input + row * top->stride;
        for (int64_t k = 0; b->last && k < H; k++) output[k] *= b->last[window * H + k];
        for (int64_t c = 0; c < K; c++) logits[c] = dot(head + c * H, output, H) + head[K * H + c];
        if (!b->labels) continue;
        const float share = p->class_weights[b->labels[window]] / total_weight;
        loss += head_backward(p, head, output, logits, b->labels[window], share, d_head, d_output);
        for (int64_t k = 0; b->last && k < H; k++) d_output[k] *= b->last[window * H + k];
    }
    return loss;
}

int64_t EXPORTED(workspace)(const Problem *p) {
    Layer layers[p->layers];
    return lay_out(p, layers);
}

/* Writes the logits. With labels it also writes the gradient, and returns the loss.
   `weights` and `gradient` are flat, in the order of the network's `parameters()`. */
double EXPORTED(pass)(const Problem *p, const Batch *b, const float *weights, float *gradient) {
    const int training = b->labels != 0;
    Layer layers[p->layers];
    lay_out(p, layers);
    int64_t head = 0;
    for (Layer *l = layers; l < layers + p->layers; head += layer_parameters(l++)) {
        pack(l, weights + head);
        if (training) prepare_backward(l);
    }
    float *d_head = training ? gradient + head : 0;
    if (training) memset(d_head, 0, sizeof(float) * p->classes * (p->hidden + 1));

    double loss = 0, total_weight = 0;
    for (int64_t i = 0; training && i < b->size; i++) total_weight += p->class_weights[b->labels[i]];
    for (int64_t first = 0; first < b->size; first += ROWS) {
        const int64_t count = b->size - first < ROWS ? b->size - first : ROWS;
        const Slice s = {first, count, rounded(count, 2 * TILE)};
        for (Layer *l = layers; l < layers + p->layers; l++) {
            memset(l->d_input, 0, sizeof(float) * ROWS * l->stride);
            memset(l->d_cell, 0, sizeof(float) * ROWS * l->units);
        }
        run_forward(p, b, layers, s);
        loss += run_head(p, b, layers + p->layers - 1, s, weights + head, d_head, total_weight);
        if (training) run_backward(p, b, layers, s);
    }
    for (Layer *l = layers; training && l < layers + p->layers; gradient += layer_parameters(l++))
        unpack(l, gradient);
    return loss;
}

static float clipping(const Optimiser *o, const float *gradient) {
    if (!o->clip) return 1;
    double squares = 0;
    for (int64_t i = 0; i < o->parameters; i++) squares += (double)gradient[i] * gradient[i];
    const float factor = o->clip / (sqrtf(squares) + 1e-6f);
    return factor > 1 ? 1 : factor;
}

/* clip_grad_norm_, then torch.optim's Adam, AdamW or SGD with their default constants. */
void EXPORTED(update)(const Optimiser *o, float *restrict weights, const float *restrict gradient) {
    float *restrict first = o->first, *restrict second = o->second;
    const float clip = clipping(o, gradient), lr = o->lr, momentum = o->momentum;
    const float decay = o->kind == ADAMW ? 0 : o->weight_decay;
    if (o->kind == SGD) {
        for (int64_t i = 0; i < o->parameters; i++) {
            first[i] = momentum * first[i] + (gradient[i] * clip + decay * weights[i]);
            weights[i] -= lr * first[i];
        }
        return;
    }
    const float shrink = o->kind == ADAMW ? 1 - o->lr * o->weight_decay : 1;
    const float rate = o->lr / (1 - pow(0.9, o->step)), correction = sqrt(1 - pow(0.999, o->step));
    for (int64_t i = 0; i < o->parameters; i++) {
        const float g = gradient[i] * clip + decay * weights[i];
        first[i] += 0.1f * (g - first[i]);
        second[i] = 0.999f * second[i] + 0.001f * g * g;
        weights[i] = weights[i] * shrink - rate * first[i] / (sqrtf(second[i]) / correction + 1e-8f);
    }
}
