/* fuzz_loaders SEED ROUNDS MODEL [STATE]: damages a model and each method's state, or STATE, gives them a
 * right checksum, and runs whatever is accepted.
 * Buffers have their exact size, so that a sanitiser sees any overrun. */
#include "int8/int8_body.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_BYTES = 160, MOST_FILE_BYTES = 1 << 20, MOST_ARENA_BYTES = 8 << 20, STEPS = 3 };

typedef struct file {
    uint8_t *bytes;
    size_t size;
} file;

static uint64_t random_state;

static uint32_t below(size_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((random_state >> 32) % limit);
}

static uint32_t odd_word(uint32_t old) {
    static const uint32_t EDGES[] = {0,          1,          2,          3,          31,         32,
                                     33,         64,         255,        256,        1024,       65535,
                                     65536,      0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x7F7FFFFF, 0xFF7FFFFF,
                                     0x7F800000, 0x7FC00000, 0x00800000, 0xBF800000};
    switch (below(4)) {
    case 0: return EDGES[below(sizeof EDGES / sizeof *EDGES)];
    case 1: return old + below(5) - 2;
    case 2: return below(2) ? old * 2 : old / 2;
    default: return old ^ UINT32_C(1) << below(32);
    }
}

/* The records of an int8 model's layers, whose fields are single bytes too. Empty for other files. */
static file int8_records(file whole) {
    bf_shape shape;
    bf_layout layout;
    if (bf_read_shape(whole.bytes, whole.size, &shape) || shape.body != BF_BODY_INT8) return (file){0};
    bf_model_layout(&shape, &layout);
    uint32_t *body = (uint32_t *)(whole.bytes + layout.body);
    return (file){(uint8_t *)body, sizeof *body + bf_layer_count(body) * sizeof(bf_layer)};
}

static file damaged(file whole) {
    uint32_t magic, version;
    memcpy(&magic, whole.bytes, 4), memcpy(&version, whole.bytes + 4, 4);
    size_t size = whole.size;
    if (below(8) == 0) size = below(2) ? 1 + below(size) : size + below(64) - 32;
    file copy = {calloc(size, 1), size};
    memcpy(copy.bytes, whole.bytes, size < whole.size ? size : whole.size);
    file records = size == whole.size && below(4) ? int8_records(copy) : (file){0};
    for (int edits = 1 + (int)below(3); edits > 0 && records.size; edits--) {
        uint8_t *byte = records.bytes + below(records.size);
        *byte = (uint8_t)odd_word(*byte);
    }
    /* Counts and sizes lie at the ends of a file. */
    for (int edits = 1 + (int)below(3); edits > 0 && size >= 4 && !records.size; edits--) {
        size_t words = size / 4, edge = words < HEADER_BYTES / 4 ? words : HEADER_BYTES / 4;
        size_t place = below(2) ? below(edge) : below(2) ? words - 1 - below(edge) : below(words);
        uint32_t word;
        memcpy(&word, copy.bytes + 4 * place, 4);
        word = odd_word(word);
        memcpy(copy.bytes + 4 * place, &word, 4);
    }
    bf_seal(copy.bytes, size, magic, version);
    return copy;
}

/* Updates come every frame or two, so that a few steps reach them. */
static bf_config quick_config(bf_method_id method) {
    bf_config config = bf_default_config(method);
    config.kernels = below(2) ? BF_KERNELS_BEST : BF_KERNELS_SCALAR;
    config.settings.window = config.settings.batch = 2;
    config.settings.low_capacity = config.settings.high_capacity = 2;
    return config;
}

/* NULL if the model is refused. Otherwise free `*arena` afterwards. */
static bf_runtime *open_model(file model, bf_method_id method, void **arena) {
    bf_config config = quick_config(method);
    bf_shape shape;
    bf_memory memory;
    bf_runtime *runtime;
    if (bf_read_shape(model.bytes, model.size, &shape) || bf_plan_memory(&shape, &config, &memory))
        return NULL;
    if (memory.arena_bytes > MOST_ARENA_BYTES) return NULL;
    *arena = aligned_alloc(BF_ARENA_ALIGNMENT, memory.arena_bytes);
    if (bf_open(model.bytes, model.size, &config, *arena, memory.arena_bytes, &runtime) == BF_OK)
        return runtime;
    free(*arena);
    return NULL;
}

/* A sanitiser cannot see one part of the arena run into the next, so an int8 body gets memory of its own. */
static void move_int8_body(bf_runtime *runtime) {
    const bf_int8_bytes *bytes = &runtime->shape->int8;
    bf_int8_body *body = &runtime->int8;
    body->work = calloc(body->prepared ? bytes->vector_work : bytes->scalar_work, 1);
    body->prepared = body->prepared ? calloc(bytes->prepared, 1) : NULL;
    bf_prepare_int8_body(runtime);
}

static void use(bf_runtime *runtime) {
    const bf_shape *shape = bf_get_shape(runtime);
    const bf_int8_body in_arena = runtime->int8;
    if (in_arena.work) move_int8_body(runtime);
    size_t pixels = (size_t)shape->height * shape->width * shape->channels;
    uint8_t *image = malloc(pixels);
    float *logits = malloc(shape->classes * sizeof(float));
    for (int step = 0; step < STEPS; step++) {
        for (size_t i = 0; i < pixels; i++) image[i] = (uint8_t)below(256);
        bf_step(runtime, image, logits);
        if (bf_top_class(logits, shape->classes) >= shape->classes) abort();
    }
    for (uint32_t index = 0; index <= shape->classes; index++) {
        const char *label = bf_label(runtime, index);
        if (label && strlen(label) > MOST_ARENA_BYTES) abort();
    }
    if (in_arena.work) free(runtime->int8.work), free(runtime->int8.prepared);
    runtime->int8 = in_arena;
    free(image);
    free(logits);
}

static file save(const bf_runtime *runtime) {
    file state = {malloc(bf_state_bytes(runtime)), bf_state_bytes(runtime)};
    if (bf_save_state(runtime, state.bytes, state.size)) abort();
    return state;
}

static int try_model(file whole, bf_method_id method) {
    file model = damaged(whole);
    void *arena;
    bf_runtime *runtime = open_model(model, method, &arena);
    if (runtime) use(runtime), free(arena);
    free(model.bytes);
    return runtime != NULL;
}

static int try_state(file model, file given, bf_method_id method) {
    bf_config config;
    if (bf_read_state_config(given.bytes, given.size, &config) == BF_OK) method = config.method;
    void *arena;
    bf_runtime *runtime = open_model(model, method, &arena);
    use(runtime);
    file whole = save(runtime), state = damaged(given.size ? given : whole);
    bf_read_state_config(state.bytes, state.size, &config);
    int is_accepted = bf_load_state(runtime, state.bytes, state.size) == BF_OK;
    file after = save(runtime);
    if (!is_accepted && memcmp(after.bytes, whole.bytes, whole.size)) abort();
    if (is_accepted) use(runtime);
    free(whole.bytes), free(state.bytes), free(after.bytes), free(arena);
    return is_accepted;
}

static file read_file(const char *path, uint8_t *bytes) {
    FILE *source = fopen(path, "rb");
    if (!source) abort();
    file whole = {bytes, fread(bytes, 1, MOST_FILE_BYTES, source)};
    fclose(source);
    return whole;
}

int main(int count, char **arguments) {
    static _Alignas(BF_ARENA_ALIGNMENT) uint8_t bytes[2][MOST_FILE_BYTES];
    if (count < 4) return 2;
    file model = read_file(arguments[3], bytes[0]), state = {0};
    if (count > 4) state = read_file(arguments[4], bytes[1]);
    random_state = (uint64_t)atoi(arguments[1]);
    int models = 0, states = 0;
    for (int round = atoi(arguments[2]); round > 0; round--) {
        bf_method_id method = (bf_method_id)(round % BF_METHOD_COUNT);
        if (int8_records(model).size && method != BF_SOURCE) method = BF_PRIOR_NORM;
        models += try_model(model, method);
        states += try_state(model, state, method);
    }
    printf("%d %d\n", models, states);
    return 0;
}
