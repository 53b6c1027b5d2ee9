/* The backward pass. The gradient of the convolution's sums is rounded to int16, with dither. */

static TARGET void activate_backward(const training_block *b, int first, int last, double *totals) {
    const int channels = b->out_channels;
    const float *slope = b->slope;
    size_t at = (size_t)first * out_pixels(b) * channels;
    for (int image = first; image < last; image++) {
        float partial[4][MAX_CHANNELS] = {{0}};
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
                    partial[3][c] += gradient * gradient;
                    outgoing[c] = gradient;
                }
            }
        add_totals(totals, partial, 4, channels);
    }
}

enum {
    GRADIENT_LIMIT = 8000, /* four of these fit a table's entry */
    FLUSH_PIXELS = 66,     /* after so many, the weights' int16 sums move into floats */
    DITHER_PERIOD = 1021
};

/* LANES images at a time. */
typedef struct {
    int first, images;
    int16_t *gradient;     /* of the sums: [pixel][image][channel], zero past the last image */
    lane_row *sign_sums;   /* the signs' gradient: [padded pixel][channel], a lane an image */
    int16_t *sign_row;     /* one row of it as [image][column][channel] */
    sign_word *signs;      /* [padded pixel][channel], a bit an image */
    lane_row *weight_sums; /* [tap][input channel], a lane an output channel */
    float *dither;
} backward_scratch;

static TARGET size_t plan_backward(const training_block *b, char *area, backward_scratch *work) {
    const size_t padded = (size_t)padded_pixels(b) * b->in_channels;
    size_t used = 0;
    work->gradient = take(area, &used, sizeof(lane_row) * out_pixels(b) * b->out_channels);
    work->sign_sums = take(area, &used, sizeof(lane_row) * padded);
    work->sign_row = take(area, &used, sizeof(lane_row) * b->width * b->in_channels);
    work->signs = take(area, &used, sizeof(sign_word) * padded);
    work->weight_sums = take(area, &used, sizeof(lane_row) * b->kernel * b->kernel * b->in_channels);
    work->dither = take(area, &used, sizeof(float) * (DITHER_PERIOD + MAX_CHANNELS));
    return used;
}

/* Dither keeps the many gradients below one unit from all rounding to zero. */
static TARGET void round_gradient(const training_block *b, const backward_scratch *work) {
    const int channels = b->out_channels, pixels = out_pixels(b);
    const float *terms = b->out_norm_backward;
    if (work->images < LANES) memset(work->gradient, 0, sizeof(lane_row) * pixels * channels);
    for (int image = 0; image < work->images; image++)
        for (int pixel = 0; pixel < pixels; pixel++) {
            const size_t at = (size_t)(work->first + image) * pixels + pixel;
            const float *incoming = b->activation_gradient + at * channels, *dither = work->dither + at % DITHER_PERIOD;
            const int16_t *sums = b->sums + at * channels;
            int16_t *restrict rounded = work->gradient + ((size_t)pixel * LANES + image) * channels;
            for (int c = 0; c < channels; c++) {
                const float value = terms[c] * incoming[c] + terms[channels + c] * sums[c] + terms[2 * channels + c];
                const int whole = (int)floorf(value + dither[c]);
                rounded[c] = (int16_t)(whole < -GRADIENT_LIMIT ? -GRADIENT_LIMIT : smaller(whole, GRADIENT_LIMIT));
            }
        }
}

/* The weights' signs pick from tables of the gradient, whose lanes are images. */
static TARGET void signs_backward(const training_block *b, const backward_scratch *work) {
    const int taps = b->kernel * b->kernel, inputs = b->in_channels / b->groups, outputs = b->out_channels / b->groups;
    const sign_word *weights = (const sign_word *)b->backward_weights;
    slab_tables tables;
    memset(work->sign_sums, 0, sizeof(lane_row) * padded_pixels(b) * b->in_channels);
    for (int pixel = 0; pixel < out_pixels(b); pixel++)
        for (int out = 0, slabs; out < b->out_channels; out += slabs * LANES) {
            const int left = (outputs - out % outputs) / LANES;
            slabs = left == 4 ? 2 : smaller(SLABS, left);
            for (int slab = 0; slab < slabs; slab++) {
                lane_row rows[LANES];
                transpose(work->gradient + (size_t)pixel * LANES * b->out_channels + out + slab * LANES, b->out_channels, rows->lanes, LANES);
                tabulate(&tables, slab, rows->lanes, LANES);
            }
            for (int tap = 0; tap < taps; tap++) {
                const sign_word *signs[SLABS];
                for (int slab = 0; slab < slabs; slab++) signs[slab] = weights + ((size_t)(out / LANES + slab) * taps + tap) * inputs;
                const size_t target = window_start(b, pixel) + tap_offset(b, tap);
                look_up(&tables, slabs, signs, NULL, inputs, work->sign_sums + target * b->in_channels + out / outputs * inputs);
            }
        }
}

/* Through the sign: leaves the gradient of the first norm's output in input_gradient. */
static TARGET void binarise_backward(const training_block *b, const backward_scratch *work, double *totals) {
    const int channels = b->in_channels, padding = b->kernel / 2, row_size = b->width * channels;
    const float *scale = b->in_norm, *shift = scale + channels, unit = 2 * b->gradient_unit;
    for (int row = 0; row < b->height; row++) {
        const lane_row *source = work->sign_sums + (size_t)((row + padding) * padded_width(b) + padding) * channels;
        for (int at = 0; at < row_size; at += LANES) transpose(source[at].lanes, LANES, work->sign_row + at, row_size);
        float partial[2][MAX_CHANNELS] = {{0}};
        const int16_t *sums = work->sign_row;
        for (int image = work->first; image < work->first + work->images; image++) {
            const size_t start = ((size_t)image * b->height + row) * row_size;
            const float *x = b->input + start;
            float *restrict outgoing = b->input_gradient + start;
            for (int column = 0; column < b->width; column++, x += channels, outgoing += channels, sums += channels)
                for (int c = 0; c < channels; c++) {
                    const float value = sums[c] * unit * larger(1 - fabsf(x[c] * scale[c] + shift[c]), 0);
                    partial[0][c] += value;
                    partial[1][c] += value * x[c];
                    outgoing[c] = value;
                }
        }
        add_totals(totals, partial, 2, channels);
    }
}

static TARGET void pack_across_images(const training_block *b, const backward_scratch *work) {
    const size_t size = (size_t)padded_pixels(b) * b->in_channels;
    for (size_t at = 0; at < size; at += LANES) {
        __m256i nibbles[NIBBLES];
        for (int nibble = 0; nibble < NIBBLES; nibble++) {
            __m256i bits = _mm256_setzero_si256();
            for (int bit = 3; bit >= 0; bit--) { /* a repeated last image meets a zero gradient */
                const size_t image = work->first + smaller(4 * nibble + bit, work->images - 1);
                const __m256i negative = _mm256_loadu_si256((const __m256i *)(b->negative + image * size + at));
                bits = _mm256_add_epi8(_mm256_add_epi8(bits, bits), negative);
            }
            nibbles[nibble] = _mm256_slli_epi16(bits, 3);
        }
        for (int round = 0; round < 3; round++) {
            __m256i mixed[NIBBLES];
            for (int line = 0; line < 4; line++) {
                mixed[2 * line] = _mm256_unpacklo_epi8(nibbles[line], nibbles[line + 4]);
                mixed[2 * line + 1] = _mm256_unpackhi_epi8(nibbles[line], nibbles[line + 4]);
            }
            for (int line = 0; line < NIBBLES; line++) nibbles[line] = mixed[line];
        }
        sign_word *target = work->signs + at;
        for (int line = 0; line < NIBBLES; line++)
            _mm256_storeu2_m128i((__m128i *)(target + 16 + 2 * line), (__m128i *)(target + 2 * line), nibbles[line]);
    }
}

static TARGET void flush_weights(const training_block *b, const lane_row *sums, int fan_in, float *restrict target) {
    const float unit = b->gradient_unit;
    for (int in = 0; in < fan_in; in += LANES) {
        lane_row rows[LANES];
        transpose(sums[in].lanes, LANES, rows->lanes, LANES);
        for (int out = 0; out < LANES; out++)
            for (int c = 0; c < LANES; c++) target[(size_t)out * fan_in + in + c] += unit * rows[out].lanes[c];
    }
}

/* The input's signs pick from tables of the gradient, whose lanes are output channels. */
static TARGET void weights_backward(const training_block *b, const backward_scratch *work, float *weight_gradient) {
    const int taps = b->kernel * b->kernel, inputs = b->in_channels / b->groups, outputs = b->out_channels / b->groups;
    const int pixels = out_pixels(b);
    slab_tables tables;
    pack_across_images(b, work);
    for (int out = 0; out < b->out_channels; out += LANES)
        for (int pixel = 0; pixel < pixels; pixel += SLABS) {
            const int slabs = smaller(SLABS, pixels - pixel);
            if (pixel % FLUSH_PIXELS == 0) memset(work->weight_sums, 0, sizeof(lane_row) * taps * inputs);
            for (int slab = 0; slab < slabs; slab++)
                tabulate(&tables, slab, work->gradient + (size_t)(pixel + slab) * LANES * b->out_channels + out, b->out_channels);
            for (int tap = 0; tap < taps; tap++) {
                const sign_word *signs[SLABS];
                for (int slab = 0; slab < slabs; slab++)
                    signs[slab] = work->signs + (size_t)(window_start(b, pixel + slab) + tap_offset(b, tap)) * b->in_channels + out / outputs * inputs;
                look_up(&tables, slabs, signs, NULL, inputs, work->weight_sums + tap * inputs);
            }
            if ((pixel + slabs) % FLUSH_PIXELS == 0 || pixel + slabs == pixels)
                flush_weights(b, work->weight_sums, taps * inputs, weight_gradient + (size_t)out * taps * inputs);
        }
}

static TARGET int convolve_backward(const training_block *b, int first, int last, double *totals, float *weight_gradient) {
    backward_scratch work;
    char *area = aligned_alloc(64, plan_backward(b, NULL, &work));
    if (!area) return -1;
    plan_backward(b, area, &work);
    for (uint32_t at = 0; at < DITHER_PERIOD + MAX_CHANNELS; at++) /* the golden ratio's multiples */
        work.dither[at] = (float)(at * 0x9E3779B9u >> 8) / (1 << 24);
    for (work.first = first; work.first < last; work.first += LANES) {
        work.images = smaller(LANES, last - work.first);
        round_gradient(b, &work);
        signs_backward(b, &work);
        binarise_backward(b, &work, totals);
        weights_backward(b, &work, weight_gradient);
    }
    free(area);
    return 0;
}

static TARGET void input_backward(const training_block *b, int first, int last, double *totals) {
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
