/* One binary block's forward and backward pass for training on a CPU with AVX2 or AVX-512.
 * Tensors are NHWC. Each pass covers images [first, last), so that threads can share a batch,
 * and adds its per-channel sums to `totals`. Batch-norm arithmetic on those sums is left to Python.
 * Those that return a value return -1 when out of memory. */

typedef struct {
    int height, width, in_channels;
    int out_height, out_width, out_channels;
    int kernel, groups, stride;

    const float *input;
    float *output;
    const float *in_norm;  /* [2][in_channels]: scale, shift */
    const float *out_norm; /* [2][out_channels] */
    const float *slope;

    int16_t *forward_weights;  /* +-1 as [out / 32][tap][in][32] */
    uint8_t *backward_weights; /* the same rows, as words of signs */
    uint8_t *negative;         /* 1 where the input's sign is -1; padded with zeros */
    int16_t *sums;             /* the convolution */

    const float *output_gradient;
    float *activation_gradient; /* before the PReLU */
    float *input_gradient;
    /* A norm's input gradient is a * output gradient + b * input + c; these are [3][channels]. */
    const float *out_norm_backward;
    const float *in_norm_backward;
    float gradient_unit; /* out_norm_backward is in these units, and its result is rounded */
} training_block;

enum { TRAINING_MAX_CHANNELS = 512 };

typedef struct {
    void (*pack_weights)(const training_block *block, const float *latent);
    void (*sum_input)(const training_block *block, int first, int last, double *totals);
    int (*convolve)(const training_block *block, int first, int last, double *totals);
    void (*activate)(const training_block *block, int first, int last, double *totals);

    void (*activate_backward)(const training_block *block, int first, int last, double *totals);
    int (*convolve_backward)(const training_block *block, int first, int last, double *totals, float *weight_gradient);
    void (*input_backward)(const training_block *block, int first, int last, double *totals);
} training_passes;

/* NULL where this processor or compiler lacks the instructions. */
const training_passes *avx2_passes(void);
const training_passes *avx512_passes(void);
