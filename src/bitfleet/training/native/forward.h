/* The forward pass. */

/* LANES flags of "is negative", a byte each, as one word. */
INLINE sign_word pack_signs(const uint8_t *negative) {
    const __m256i weights = _mm256_set1_epi32(0x40201008);
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_loadu_si256((const __m256i *)negative), weights);
    const __m256i nibbles = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(nibbles), _mm256_extracti128_si256(nibbles, 1));
    sign_word word;
    _mm_storel_epi64((__m128i *)&word, _mm_packus_epi16(halves, halves));
    return word;
}

static TARGET void pack_weights(const training_block *b, const float *latent) {
    const size_t fan_in = (size_t)b->kernel * b->kernel * b->in_channels / b->groups;
    for (int out = 0; out < b->out_channels; out += LANES)
        for (size_t in = 0; in < fan_in; in += LANES) {
            int16_t signs[LANES][LANES];
            for (int row = 0; row < LANES; row++)
                for (int c = 0; c < LANES; c++) signs[row][c] = latent[(out + row) * fan_in + in + c] < 0 ? -1 : 1;
            const size_t first = out / LANES * fan_in + in;
            int16_t *rows = b->forward_weights + first * LANES;
            transpose(signs[0], LANES, rows, LANES);
            uint8_t negative[LANES * LANES];
            for (int at = 0; at < LANES * LANES; at++) negative[at] = rows[at] < 0;
            for (int row = 0; row < LANES; row++)
                ((sign_word *)b->backward_weights)[first + row] = pack_signs(negative + row * LANES);
        }
}

static TARGET void sum_input(const training_block *b, int first, int last, double *totals) {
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

static TARGET void binarise(const training_block *b, const float *restrict x, uint8_t *restrict negative) {
    const int channels = b->in_channels, padding = b->kernel / 2;
    const float *scale = b->in_norm, *shift = scale + channels;
    memset(negative, 0, (size_t)padded_pixels(b) * channels);
    for (int row = 0; row < b->height; row++)
        for (int column = 0; column < b->width; column++, x += channels) {
            uint8_t *target = negative + ((row + padding) * padded_width(b) + column + padding) * channels;
            for (int c = 0; c < channels; c++) target[c] = x[c] * scale[c] + shift[c] < 0;
        }
}

/* Enough images at a time for the tables to pay for themselves. */
typedef struct {
    int capacity;
    sign_word *signs; /* [channel / LANES][image][padded pixel] */
    int32_t *windows; /* [image][pixel]: where its window starts in `signs` */
    lane_row *sums;   /* [image][pixel] */
} forward_scratch;

static TARGET size_t plan_forward(const training_block *b, char *area, forward_scratch *work) {
    size_t used = 0;
    work->capacity = 1 + 1023 / out_pixels(b);
    work->signs = take(area, &used, sizeof(sign_word) * b->in_channels / LANES * work->capacity * padded_pixels(b));
    work->windows = take(area, &used, sizeof(int32_t) * work->capacity * out_pixels(b));
    work->sums = take(area, &used, sizeof(lane_row) * work->capacity * out_pixels(b));
    return used;
}

/* LANES output channels from `out`, for `count` pixels. */
static TARGET void convolve_lanes(const training_block *b, const forward_scratch *work, int out, size_t count) {
    const int words = b->in_channels / b->groups / LANES, slab_count = b->kernel * b->kernel * words;
    const int first_word = out / (b->out_channels / b->groups) * words;
    const size_t plane = (size_t)work->capacity * padded_pixels(b);
    slab_tables tables;
    memset(work->sums, 0, sizeof(lane_row) * count);
    for (int start = 0; start < slab_count; start += SLABS) {
        const int slabs = smaller(SLABS, slab_count - start);
        const sign_word *signs[SLABS];
        for (int slab = 0, at = start; slab < slabs; slab++, at++) {
            tabulate(&tables, slab, b->forward_weights + ((size_t)out * slab_count + at * LANES) * LANES, LANES);
            signs[slab] = work->signs + (first_word + at % words) * plane + tap_offset(b, at / words);
        }
        look_up(&tables, slabs, signs, work->windows, count, work->sums);
    }
}

static TARGET int convolve(const training_block *b, int first, int last, double *totals) {
    const int channels = b->out_channels, pixels = out_pixels(b), padded = padded_pixels(b), inputs = b->in_channels;
    forward_scratch work;
    char *area = aligned_alloc(64, plan_forward(b, NULL, &work));
    if (!area) return -1;
    plan_forward(b, area, &work);
    for (int at = 0; at < work.capacity * pixels; at++) work.windows[at] = at / pixels * padded + window_start(b, at % pixels);

    for (int start = first; start < last; start += work.capacity) {
        const int images = smaller(work.capacity, last - start);
        for (int image = 0; image < images; image++) {
            uint8_t *negative = b->negative + (size_t)(start + image) * padded * inputs;
            binarise(b, b->input + (size_t)(start + image) * b->height * b->width * inputs, negative);
            for (int word = 0; word < inputs / LANES; word++)
                for (int pixel = 0; pixel < padded; pixel++)
                    work.signs[(word * work.capacity + image) * padded + pixel] = pack_signs(negative + pixel * inputs + word * LANES);
        }
        for (int out = 0; out < channels; out += LANES) {
            convolve_lanes(b, &work, out, (size_t)images * pixels);
            int16_t *sums = b->sums + (size_t)start * pixels * channels + out;
            float partial[2][LANES] = {{0}};
            for (int at = 0; at < images * pixels; at++, sums += channels) {
                memcpy(sums, work.sums + at, sizeof(lane_row));
#pragma GCC unroll 1
                for (int c = 0; c < LANES; c++) {
                    const float sum = work.sums[at].lanes[c];
                    partial[0][c] += sum;
                    partial[1][c] += sum * sum;
                }
            }
            for (int c = 0; c < LANES; c++) {
                totals[out + c] += partial[0][c];
                totals[channels + out + c] += partial[1][c];
            }
        }
    }
    free(area);
    return 0;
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

static TARGET void activate(const training_block *b, int first, int last, double *totals) {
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
