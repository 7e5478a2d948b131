/* What Python hands to the kernel. kernel.py mirrors these structures field by field. */
#pragma once
#include <stdint.h>

typedef struct {
    int64_t gates; /* 4 for an LSTM, 3 for a GRU */
    int64_t channels, hidden, layers, classes, length;
    const float *values;         /* [samples, channels] */
    const float *centre, *scale; /* [channels] */
    const float *class_weights;  /* [classes] */
    float *workspace;            /* zeroed once; aligned to 64 bytes */
} Problem;

typedef struct {
    int64_t size;
    const int64_t *starts, *labels; /* [size]; without labels there is no backward pass */
    const float *between;           /* dropout factors [layers - 1, length, size, hidden], or NULL */
    const float *last;              /* dropout factors [size, hidden], or NULL */
    float *logits;                  /* out: [size, classes] */
} Batch;

enum { ADAM, ADAMW, SGD };

typedef struct {
    int64_t kind, parameters, step; /* step counts from 1 */
    double lr, momentum, weight_decay, clip; /* a clip of 0 is none */
    float *first, *second;          /* Adam's moments; SGD keeps its momentum in the first */
} Optimiser;

/* Each instruction set exports its own workspace_*, pass_* and update_*. */
#define JOINED(name, suffix) name##_##suffix
#define SUFFIXED(name, suffix) JOINED(name, suffix)
#define EXPORTED(name) SUFFIXED(name, INSTRUCTIONS)
