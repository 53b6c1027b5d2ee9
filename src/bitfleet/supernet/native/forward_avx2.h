/* The forward pass. */

AVX2 void pack_weights(const training_block *b, const float *latent) {
    const int taps = b->kernel * b->kernel, inputs = b->in_channels / b->groups;
    const int outputs = b->out_channels / b->groups;
    for (int out = 0; out < b->out_channels; out += 4)
        for (int tap = 0; tap < taps; tap++) {
            uint8_t negative[4][MAX_CHANNELS];
            for (int lane = 0; lane < 4; lane++) {
                const int o = out + lane;
                const float *source = latent + ((size_t)o * taps + tap) * inputs;
                int8_t signs[MAX_CHANNELS];
                int total = 0;
                for (int c = 0; c < inputs; c++) {
                    negative[lane][c] = source[c] < 0;
                    total += signs[c] = source[c] < 0 ? -1 : 1;
                }
                b->weight_sums[o] = (tap ? b->weight_sums[o] : 0) + total;
                int8_t *target = b->forward_weights + ((size_t)o / COLUMNS * taps + tap) * inputs * COLUMNS;
                for (int c = 0; c < inputs; c += 4) memcpy(target + c * COLUMNS + o % COLUMNS * 4, signs + c, 4);
            }
            uint8_t *panels = b->backward_weights + (size_t)(out / outputs * taps + tap) * inputs * outputs;
            for (int start = 0; start < inputs; start += COLUMNS) {
                uint8_t *restrict target = panels + start * outputs + out % outputs * COLUMNS;
                for (int c = 0; c < COLUMNS; c++)
                    for (int lane = 0; lane < 4; lane++) target[c * 4 + lane] = negative[lane][start + c];
            }
        }
}

AVX2 void sum_input(const training_block *b, int first, int last, double *totals) {
    const int channels = b->in_channels, pixels = b->height * b->width;
    for (int image = first; image < last; image++) {
        float partial[2][MAX_CHANNELS] = {{0}};
        const float *x = b->input + (size_t)image * pixels * channels;
        for (int pixel = 0; pixel < pixels; pixel++, x += channels)
            for (int c = 0; c < channels; c++) {
                partial[0][c] += x[c];
                partial[1][c] += x[c] * x[c];
            }
        add_totals(totals, partial, 2, channels);
    }
}

static AVX2 void binarise(const training_block *b, const float *restrict x, uint8_t *restrict negative) {
    const int channels = b->in_channels, padding = b->kernel / 2;
    const float *scale = b->in_norm, *shift = scale + channels;
    memset(negative, 0, (size_t)padded_pixels(b) * channels);
    for (int row = 0; row < b->height; row++)
        for (int column = 0; column < b->width; column++, x += channels) {
            uint8_t *target = negative + ((row + padding) * padded_width(b) + column + padding) * channels;
            for (int c = 0; c < channels; c++) target[c] = x[c] * scale[c] + shift[c] < 0;
        }
}

static AVX2 void convolve_image(const training_block *b, const uint8_t *negative, int16_t *sums) {
    const int pixels = out_pixels(b), channels = b->in_channels, inputs = channels / b->groups;
    const int taps = b->kernel * b->kernel, outputs = b->out_channels / b->groups;
    int tap_bytes[25];
    for (int tap = 0; tap < taps; tap++) tap_bytes[tap] = tap_offset(b, tap) * channels;
    for (int out = 0; out < b->out_channels; out += COLUMNS)
        for (int pixel = 0; pixel < pixels; pixel += ROWS) {
            const void *rows[ROWS];
            for (int row = 0; row < ROWS; row++)
                rows[row] = negative + window_start(b, smaller(pixel + row, pixels - 1)) * channels +
                            out / outputs * inputs;
            const int8_t *weights = b->forward_weights + (size_t)out * taps * inputs;
            tile products;
            tile_clear(&products);
            for (int tap = 0; tap < taps; tap++)
                for (size_t at = tap_bytes[tap], end = at + inputs; at < end; at += 8, weights += 2 * STEP_BYTES) {
                    tile_step(&products, rows, at, weights, 1);
                    tile_step(&products, rows, at + 4, weights + STEP_BYTES, 1);
                }
            const __m256i *base = (const __m256i *)(b->weight_sums + out);
#pragma GCC unroll 4
            for (int row = 0; row < ROWS; row++) {
                const __m256i packed = _mm256_packs_epi32(tile_signed(&products, row, 0, _mm256_loadu_si256(base)),
                                                          tile_signed(&products, row, 1, _mm256_loadu_si256(base + 1)));
                int16_t *target = sums + smaller(pixel + row, pixels - 1) * b->out_channels + out;
                _mm256_storeu_si256((__m256i *)target, _mm256_permute4x64_epi64(packed, 0xD8));
            }
        }
}

AVX2 void convolve(const training_block *b, int first, int last, double *totals) {
    const int channels = b->out_channels, pixels = out_pixels(b);
    for (int image = first; image < last; image++) {
        uint8_t *negative = b->negative + (size_t)image * padded_pixels(b) * b->in_channels;
        int16_t *sums = b->sums + (size_t)image * pixels * channels;
        binarise(b, b->input + (size_t)image * b->height * b->width * b->in_channels, negative);
        convolve_image(b, negative, sums);
        float partial[2][MAX_CHANNELS] = {{0}};
        for (int pixel = 0; pixel < pixels; pixel++, sums += channels)
            for (int c = 0; c < channels; c++) {
                partial[0][c] += sums[c];
                partial[1][c] += (float)sums[c] * sums[c];
            }
        add_totals(totals, partial, 2, channels);
    }
}

/* One pixel of the PReLU's input: normalised sums plus the shortcut. */
INLINE void before_activation(const training_block *b, int image, int row, int column, float *restrict values) {
    const int inputs = b->in_channels, channels = b->out_channels;
    const int top = row * b->stride, left = column * b->stride;
    const float *x = b->input + (((size_t)image * b->height + top) * b->width + left) * inputs;
    float pooled[MAX_CHANNELS];
    if (b->stride == 2) { /* counting an edge pixel twice averages over those that exist */
        const int right = left + 1 < b->width ? inputs : 0, below = top + 1 < b->height ? b->width * inputs : 0;
        for (int c = 0; c < inputs; c++) pooled[c] = 0.25f * (x[c] + x[c + right] + x[c + below] + x[c + below + right]);
        x = pooled;
    }
    const int16_t *sums = b->sums + (((size_t)image * b->out_height + row) * b->out_width + column) * channels;
    const float *scale = b->out_norm, *shift = scale + channels;
    for (int start = 0; start < channels; start += inputs)
        for (int c = start, end = smaller(start + inputs, channels); c < end; c++)
            values[c] = sums[c] * scale[c] + shift[c] + x[c - start];
}

AVX2 void activate(const training_block *b, int first, int last, double *totals) {
    (void)totals;
    const int channels = b->out_channels;
    const float *slope = b->slope;
    float *restrict y = b->output + (size_t)first * out_pixels(b) * channels;
    for (int image = first; image < last; image++)
        for (int row = 0; row < b->out_height; row++)
            for (int column = 0; column < b->out_width; column++, y += channels) {
                float values[MAX_CHANNELS];
                before_activation(b, image, row, column, values);
                for (int c = 0; c < channels; c++) {
                    const float factor = slope[c];
                    y[c] = values[c] * (values[c] > 0 ? 1.0f : factor);
                }
            }
}
