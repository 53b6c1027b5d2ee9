/* The backward pass. The gradient of the convolution's sums is rounded to int8 twice: with a scale
 * for each image to find the input's gradient, and with one for each channel to find the weights'. */

AVX2 void activate_backward(const training_block *b, int first, int last, double *totals) {
    const int channels = b->out_channels;
    const float *slope = b->slope;
    size_t at = (size_t)first * out_pixels(b) * channels;
    for (int image = first; image < last; image++) {
        float partial[3][MAX_CHANNELS] = {{0}};
        for (int row = 0; row < b->out_height; row++)
            for (int column = 0; column < b->out_width; column++, at += channels) {
                float values[MAX_CHANNELS];
                before_activation(b, image, row, column, values);
                const float *incoming = b->output_gradient + at;
                const int16_t *sums = b->sums + at;
                float *restrict outgoing = b->activation_gradient + at;
                for (int c = 0; c < channels; c++) {
                    const float factor = slope[c], gradient = incoming[c] * (values[c] > 0 ? 1.0f : factor);
                    partial[0][c] += gradient;
                    partial[1][c] += gradient * sums[c];
                    partial[2][c] += incoming[c] * (values[c] > 0 ? 0.0f : values[c]);
                    outgoing[c] = gradient;
                }
            }
        add_totals(totals, partial, 3, channels);
    }
}

/* Images go in chunks, and four images of a chunk share each 32-bit word of the weight product. */
typedef struct {
    int first, images, steps;
    float *gradient;       /* of the sums: [image][pixel][channel], zero past the last image */
    int8_t *image_bytes;   /* one image of it, rounded */
    int32_t *pixel_sums;   /* of image_bytes over one group's channels */
    int32_t *sign_sums;    /* the signs' gradient, padded, in units of the image's scale */
    uint32_t *chunk_words; /* all of it, rounded: [channel / ROWS][step][ROWS] */
    uint32_t *sign_words;  /* COLUMNS channels of `negative`: [four images][padded pixel][COLUMNS] */
    int32_t *windows;      /* each step's window in sign_words, in pixels */
    float channel_peak[MAX_CHANNELS];
} chunk;

INLINE float rounding_scale(float peak) { return 127.0f / larger(peak, 1e-30f); }

/* Fills one image of chunk->gradient and returns its largest magnitude. */
static AVX2 float sum_gradient(const training_block *b, chunk *work, int index) {
    const int channels = b->out_channels, pixels = out_pixels(b);
    const size_t start = (size_t)(work->first + index) * pixels * channels;
    const float *incoming = b->activation_gradient + start, *terms = b->out_norm_backward;
    const int16_t *sums = b->sums + start;
    float *restrict gradient = work->gradient + (size_t)index * pixels * channels;
    float peaks[MAX_CHANNELS] = {0}, peak = 0;
    for (int pixel = 0; pixel < pixels; pixel++, incoming += channels, sums += channels, gradient += channels)
        for (int c = 0; c < channels; c++) {
            gradient[c] = terms[c] * incoming[c] + terms[channels + c] * sums[c] + terms[2 * channels + c];
            peaks[c] = larger(peaks[c], fabsf(gradient[c]));
        }
    for (int c = 0; c < channels; c++) {
        work->channel_peak[c] = larger(work->channel_peak[c], peaks[c]);
        peak = larger(peak, peaks[c]);
    }
    return peak;
}

static AVX2 void scatter_to_signs(const training_block *b, chunk *work, int group) {
    const int pixels = out_pixels(b), taps = b->kernel * b->kernel;
    const int inputs = b->in_channels / b->groups, outputs = b->out_channels / b->groups;
    const int8_t *bytes = work->image_bytes + group * outputs;
    for (int pixel = 0; pixel < pixels; pixel++) {
        int total = 0;
        for (int c = 0; c < outputs; c++) total += bytes[pixel * b->out_channels + c];
        work->pixel_sums[pixel] = total;
    }
    const uint8_t *panel = b->backward_weights + (size_t)group * taps * inputs * outputs;
    for (int tap = 0; tap < taps; tap++)
        for (int in = 0; in < inputs; in += COLUMNS, panel += COLUMNS * outputs) {
            int32_t *targets = work->sign_sums + tap_offset(b, tap) * b->in_channels + group * inputs + in;
            for (int pixel = 0; pixel < pixels; pixel += ROWS) {
                const void *rows[ROWS];
                for (int row = 0; row < ROWS; row++)
                    rows[row] = bytes + smaller(pixel + row, pixels - 1) * b->out_channels;
                tile products;
                tile_clear(&products);
                for (size_t at = 0; at < (size_t)outputs; at += 8) {
                    tile_step(&products, rows, at, panel + at * COLUMNS, 0);
                    tile_step(&products, rows, at + 4, panel + at * COLUMNS + STEP_BYTES, 0);
                }
#pragma GCC unroll 4
                for (int row = 0; row < ROWS; row++) {
                    if (pixel + row >= pixels) break;
                    __m256i *target = (__m256i *)(targets + work->windows[pixel + row] * b->in_channels);
                    const __m256i total = _mm256_set1_epi32(work->pixel_sums[pixel + row]);
#pragma GCC unroll 2
                    for (int half = 0; half < 2; half++) {
                        const __m256i base = _mm256_add_epi32(total, _mm256_loadu_si256(target + half));
                        _mm256_storeu_si256(target + half, tile_signed(&products, row, half, base));
                    }
                }
            }
        }
}

/* Leaves the gradient of the first norm's output in input_gradient. */
static AVX2 void image_backward(const training_block *b, chunk *work, int index, double *totals) {
    const int channels = b->in_channels, padding = b->kernel / 2, count = out_pixels(b) * b->out_channels;
    const float rounding = rounding_scale(sum_gradient(b, work, index)), unit = 2 / rounding;
    const float *gradient = work->gradient + (size_t)index * count;
    int8_t *restrict bytes = work->image_bytes;
    for (int at = 0; at < count; at++) bytes[at] = (int8_t)(int)nearbyintf(gradient[at] * rounding);
    memset(work->sign_sums, 0, sizeof(int32_t) * padded_pixels(b) * channels);
    for (int group = 0; group < b->groups; group++) scatter_to_signs(b, work, group);

    const size_t start = (size_t)(work->first + index) * b->height * b->width * channels;
    const float *x = b->input + start, *scale = b->in_norm, *shift = scale + channels;
    float *restrict outgoing = b->input_gradient + start;
    float partial[2][MAX_CHANNELS] = {{0}};
    for (int row = 0; row < b->height; row++)
        for (int column = 0; column < b->width; column++, x += channels, outgoing += channels) {
            const int32_t *sums = work->sign_sums + ((row + padding) * padded_width(b) + column + padding) * channels;
            for (int c = 0; c < channels; c++) {
                const float value = sums[c] * unit * larger(1 - fabsf(x[c] * scale[c] + shift[c]), 0);
                partial[0][c] += value;
                partial[1][c] += value * x[c];
                outgoing[c] = value;
            }
        }
    add_totals(totals, partial, 2, channels);
}

static AVX2 void round_chunk(const training_block *b, chunk *work, float *restrict units, int32_t *restrict totals) {
    const int channels = b->out_channels, pixels = out_pixels(b), image_size = pixels * channels;
    float rounding[MAX_CHANNELS];
    for (int c = 0; c < channels; c++) {
        rounding[c] = rounding_scale(work->channel_peak[c]);
        units[c] = 1 / rounding[c];
        totals[c] = 0;
    }
    for (int step = 0; step < work->steps; step++) {
        const float *gradient = work->gradient + (size_t)(step / pixels) * 4 * image_size + step % pixels * channels;
        uint32_t words[MAX_CHANNELS];
        for (int c = 0; c < channels; c++) {
            words[c] = 0;
            for (int image = 0; image < 4; image++) {
                const int rounded = (int)nearbyintf(gradient[image * image_size + c] * rounding[c]);
                words[c] |= (uint32_t)(rounded & 0xFF) << 8 * image;
                totals[c] += rounded;
            }
        }
        for (int c = 0; c < channels; c += ROWS)
            memcpy(work->chunk_words + (size_t)c * work->steps + step * ROWS, words + c, sizeof(uint32_t) * ROWS);
    }
}

static AVX2 void interleave_signs(const training_block *b, chunk *work, int in) {
    const int pixels = padded_pixels(b);
    for (int start = 0; start < work->images; start += 4) {
        const uint8_t *images[4];
        for (int image = 0; image < 4; image++) { /* a repeated last image meets a zero gradient */
            const size_t index = work->first + smaller(start + image, work->images - 1);
            images[image] = b->negative + index * pixels * b->in_channels + in;
        }
        uint8_t *restrict target = (uint8_t *)(work->sign_words + (size_t)start / 4 * pixels * COLUMNS);
        for (int pixel = 0; pixel < pixels; pixel++, target += STEP_BYTES)
            for (int c = 0; c < COLUMNS; c++)
                for (int image = 0; image < 4; image++) target[c * 4 + image] = images[image][pixel * b->in_channels + c];
    }
}

/* Kept out of line: inside its callers' loops GCC runs out of registers. */
static __attribute__((noinline)) AVX2 void weight_tile(const uint32_t *words, const uint32_t *signs, const int32_t *windows, size_t steps,
                                                     const int32_t *totals, const float *units, float *target, size_t target_stride) {
    const void *rows[ROWS] = {words, words + 1, words + 2, words + 3};
    tile products;
    tile_clear(&products);
#pragma GCC unroll 2
    for (size_t step = 0; step < steps; step++)
        tile_step(&products, rows, step * ROWS * 4, signs + (size_t)windows[step] * COLUMNS, 0);
#pragma GCC unroll 4
    for (int row = 0; row < ROWS; row++, target += target_stride)
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            const __m256 sum = _mm256_cvtepi32_ps(tile_signed(&products, row, half, _mm256_set1_epi32(totals[row])));
            _mm256_storeu_ps(target + 8 * half, _mm256_fmadd_ps(sum, _mm256_set1_ps(units[row]), _mm256_loadu_ps(target + 8 * half)));
        }
}

static AVX2 void weights_backward(const training_block *b, chunk *work, float *weight_gradient) {
    const int taps = b->kernel * b->kernel, inputs = b->in_channels / b->groups, outputs = b->out_channels / b->groups;
    const int32_t counted[ROWS] = {0};
    float units[MAX_CHANNELS];
    int32_t totals[MAX_CHANNELS];
    round_chunk(b, work, units, totals);
    for (int in = 0; in < b->in_channels; in += COLUMNS) {
        interleave_signs(b, work, in);
        for (int start = 0; start < work->steps; start += SAFE_STEPS)
            for (int out = in / inputs * outputs, end = out + outputs; out < end; out += ROWS)
                for (int tap = 0; tap < taps; tap++)
                    weight_tile(work->chunk_words + (size_t)out * work->steps + start * ROWS, work->sign_words + tap_offset(b, tap) * COLUMNS,
                                work->windows + start, smaller(SAFE_STEPS, work->steps - start), start ? counted : totals + out, units + out,
                                weight_gradient + ((size_t)out * taps + tap) * inputs + in % inputs, (size_t)taps * inputs);
    }
}

AVX2 int convolve_backward(const training_block *b, int first, int last, double *totals, float *weight_gradient) {
    const int pixels = out_pixels(b), quads = pixels < SAFE_STEPS ? SAFE_STEPS / pixels : 1;
    const size_t image_size = (size_t)pixels * b->out_channels, padded = padded_pixels(b);
    chunk work = {
        .gradient = malloc(sizeof(float) * 4 * quads * image_size),
        .image_bytes = malloc(image_size),
        .pixel_sums = malloc(sizeof(int32_t) * pixels),
        .sign_sums = aligned_alloc(STEP_BYTES, sizeof(int32_t) * padded * b->in_channels),
        .chunk_words = malloc(sizeof(uint32_t) * quads * image_size),
        .sign_words = aligned_alloc(STEP_BYTES, STEP_BYTES * quads * padded),
        .windows = malloc(sizeof(int32_t) * quads * pixels),
    };
    void *buffers[] = {work.gradient,    work.image_bytes, work.pixel_sums, work.sign_sums,
                       work.chunk_words, work.sign_words,  work.windows};
    const size_t buffer_count = sizeof buffers / sizeof *buffers;
    int status = 0;
    for (size_t index = 0; index < buffer_count; index++)
        if (!buffers[index]) status = -1;
    for (int step = 0; !status && step < quads * pixels; step++)
        work.windows[step] = step / pixels * (int)padded + window_start(b, step % pixels);

    for (work.first = first; !status && work.first < last; work.first += 4 * quads) {
        work.images = smaller(4 * quads, last - work.first);
        work.steps = (work.images + 3) / 4 * pixels;
        memset(work.channel_peak, 0, sizeof work.channel_peak);
        memset(work.gradient + work.images * image_size, 0, sizeof(float) * (-work.images & 3) * image_size);
        for (int index = 0; index < work.images; index++) image_backward(b, &work, index, totals);
        weights_backward(b, &work, weight_gradient);
    }
    for (size_t index = 0; index < buffer_count; index++) free(buffers[index]);
    return status;
}

AVX2 void input_backward(const training_block *b, int first, int last, double *totals) {
    (void)totals;
    const int channels = b->in_channels, outputs = b->out_channels, halved = b->stride - 1;
    const float *terms = b->in_norm_backward;
    const size_t start = (size_t)first * b->height * b->width * channels;
    const float *x = b->input + start;
    float *restrict gradient = b->input_gradient + start;
    for (int image = first; image < last; image++)
        for (int row = 0; row < b->height; row++)
            for (int column = 0; column < b->width; column++, x += channels, gradient += channels) {
                for (int c = 0; c < channels; c++)
                    gradient[c] = terms[c] * gradient[c] + terms[channels + c] * x[c] + terms[2 * channels + c];
                const size_t pixel = ((size_t)image * b->out_height + (row >> halved)) * b->out_width + (column >> halved);
                const float share = (halved && (row | 1) < b->height ? 0.5f : 1) * (halved && (column | 1) < b->width ? 0.5f : 1);
                for (int copy = 0; copy < outputs; copy += channels) {
                    const float *skipped = b->activation_gradient + pixel * outputs + copy;
                    for (int c = 0, end = smaller(channels, outputs - copy); c < end; c++) gradient[c] += share * skipped[c];
                }
            }
}
