/* Builds each network of a plan with random weights, and times whole frames through the public API.
 *
 * All networks are timed once a round, for several rounds, so that a disturbance or a slow drift
 * falls on all of them alike. probe_plan.py writes the plan, and probe_log.py reads the output. */
#include "probe.h"

#include <string.h>

#include "bitfleet_tools.h"

#define PROTOCOL_VERSION 2
#define MARK "bitfleet-probe "
#define MILLISECOND UINT64_C(1000000)
#define SHORTEST_TIMING (MILLISECOND / 10)
#define LONG_TIMING (5 * MILLISECOND)
/* A word that is small as a bias, as two scales and as four weights. Their values do not change the time. */
#define INT8_DATA 0x30103010u

enum {
    DEFAULT_MILLISECONDS = 45000,
    MIN_ROUNDS = 2,
    MAX_ROUNDS = 1000,
    MAX_CASES = 512,
    MAX_FRAMES = 4096,
    TICKS_IN_A_TIMING = 50,
    REPEATS = 5,
    IMAGE_SHIFTS = 256, /* frames are windows on one run of noise, so that no two in a row are the same */
    LINE_BYTES = 640,
    ALIGNMENT = 64
};
/* A case in the plan. Each block's width, kernel, groups and stride follow. */
enum {
    IS_CHECK,
    IS_UPDATE,
    METHOD,
    HEIGHT,
    WIDTH,
    CHANNELS,
    CLASSES,
    STEM_WIDTH,
    STEM_KERNEL,
    STEM_STRIDE,
    ADAPTER_RANK,
    PRIOR_NORMS,
    BLOCK_COUNT,
    FIRST_BLOCK
};

/* An int8 case has no stem kernel. Behind its blocks come its features, its body's size in two halves, and
 * two runs of numbers, each after its length: its work, for the log, and the start of its body. */
static int is_int8(const uint16_t *fields) { return fields[STEM_KERNEL] == 0; }
static const uint16_t *behind_blocks(const uint16_t *fields) {
    return fields + FIRST_BLOCK + 4 * fields[BLOCK_COUNT];
}
static const uint16_t *behind_run(const uint16_t *run) { return run + 1 + *run; }
static const uint16_t *int8_work(const uint16_t *fields) { return behind_blocks(fields) + 3; }
static const uint16_t *int8_layers(const uint16_t *fields) { return behind_run(int8_work(fields)); }
static const uint16_t *next_case(const uint16_t *fields) {
    return is_int8(fields) ? behind_run(int8_layers(fields)) : behind_blocks(fields);
}

/* ---- Output ---- */

typedef struct line {
    char text[LINE_BYTES + sizeof " *12345678\n"];
    size_t length;
} line;

static void add_text(line *out, const char *text) {
    for (; *text && *text != '\n' && out->length < LINE_BYTES; text++)
        out->text[out->length++] = *text >= ' ' && *text <= '~' ? *text : ' ';
}

static void add_number(line *out, uint64_t number) {
    char digits[24] = {0}, *first = digits + sizeof digits - 1;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    *--first = ' ';
    add_text(out, first);
}

static void start_line(line *out, const char *kind) {
    out->length = 0;
    add_text(out, MARK);
    add_text(out, kind);
}

static void print_line(const bf_probe_host *host, line *out) {
    uint32_t checksum = bf_checksum(0, out->text + strlen(MARK), out->length - strlen(MARK));
    char *end = out->text + out->length;
    *end++ = ' ';
    *end++ = '*';
    for (int shift = 28; shift >= 0; shift -= 4) *end++ = "0123456789abcdef"[checksum >> shift & 15];
    *end++ = '\n';
    *end = '\0';
    host->print(out->text);
}

static void print_numbers(const bf_probe_host *host, const char *kind, const uint64_t *numbers,
                          size_t count) {
    line out;
    start_line(&out, kind);
    for (size_t i = 0; i < count; i++) add_number(&out, numbers[i]);
    print_line(host, &out);
}

void bf_probe_fact(const bf_probe_host *host, const char *topic, const char *text) {
    line out;
    start_line(&out, "fact ");
    add_text(&out, topic);
    add_text(&out, " ");
    add_text(&out, text);
    print_line(host, &out);
}

static int fail(const bf_probe_host *host, const char *reason) {
    line out;
    start_line(&out, "error ");
    add_text(&out, reason);
    print_line(host, &out);
    return 1;
}

/* ---- Networks ---- */

typedef struct space {
    uint8_t *next;
    size_t left;
} space;

typedef struct network {
    bf_runtime *runtime;
    uint8_t *noise;
    float *logits;
} network;

/* NULL if it does not fit. */
static void *take(space *from, uint64_t bytes) {
    size_t padding = (size_t)(0 - (uintptr_t)from->next) % ALIGNMENT;
    if (bytes + padding > from->left) return NULL;
    uint8_t *start = from->next + padding;
    from->next = start + (size_t)bytes;
    from->left -= padding + (size_t)bytes;
    return start;
}

static uint32_t draw(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    return *state ^= *state << 5;
}

static void fill_floats(uint8_t *model, uint32_t from, uint32_t to, float centre, float reach,
                        uint32_t *random) {
    for (uint32_t at = from; at < to; at += sizeof(float)) {
        float value = centre + reach * ((float)(draw(random) >> 16) / 32768 - 1);
        memcpy(model + at, &value, sizeof value);
    }
}

/* The values need only keep activations in an ordinary range, far from slow subnormal numbers. */
static void write_model(uint8_t *model, const uint16_t *fields, const bf_shape *shape, const bf_layout *at,
                        uint32_t *random) {
    bf_write_header(model, shape, 0);
    fill_floats(model, at->stem_weights, at->variance, 0, 0.3f, random);
    fill_floats(model, at->gamma, at->beta, 1, 0.3f, random);
    /* Its first value is the presence bias: every frame shows something, so that every method learns. */
    fill_floats(model, at->recogniser, at->recogniser + sizeof(float), 1e4f, 0, random);
    fill_floats(model, at->variance, at->body, 64, 16, random);
    for (uint32_t offset = at->body; offset < at->text; offset += sizeof(uint32_t)) {
        uint32_t bits = is_int8(fields) ? INT8_DATA : draw(random);
        memcpy(model + offset, &bits, sizeof bits);
    }
    if (is_int8(fields))
        memcpy(model + at->body, int8_layers(fields) + 1, *int8_layers(fields) * sizeof *fields);
    bf_seal(model, at->text, BF_MODEL_MAGIC, BF_MODEL_VERSION);
}

static void read_shape(const uint16_t *fields, bf_shape *shape) {
    *shape = (bf_shape){.height = fields[HEIGHT],
                        .width = fields[WIDTH],
                        .channels = fields[CHANNELS],
                        .classes = fields[CLASSES],
                        .stem_width = fields[STEM_WIDTH],
                        .stem_kernel = fields[STEM_KERNEL],
                        .stem_stride = fields[STEM_STRIDE],
                        .adapter_rank = fields[ADAPTER_RANK],
                        .prior_norm_count = fields[PRIOR_NORMS],
                        .block_count = fields[BLOCK_COUNT]};
    const uint16_t *block = fields + FIRST_BLOCK;
    for (uint32_t index = 0; index < shape->block_count && index < BF_MAX_BLOCKS; index++, block += 4)
        shape->blocks[index] = (bf_block_shape){block[0], block[1], block[2], block[3]};
    if (!is_int8(fields)) return;
    shape->body = BF_BODY_INT8;
    shape->features = block[0];
    shape->body_bytes = block[1] | (uint32_t)block[2] << 16;
}

/* The same case always gives the same network and frames. BF_OVER_BUDGET: the workspace is too small. */
static bf_status open_case(const bf_probe_host *host, const uint16_t *fields, network *net) {
    space room = {host->workspace, host->workspace_bytes};
    bf_shape shape;
    bf_layout layout;
    bf_memory memory;
    read_shape(fields, &shape);
    bf_status status = bf_model_layout(&shape, &layout);
    if (status != BF_OK) return status;
    size_t noise_bytes = (size_t)shape.height * shape.width * shape.channels + IMAGE_SHIFTS;
    uint8_t *model = take(&room, layout.text);
    net->noise = take(&room, noise_bytes);
    net->logits = take(&room, shape.classes * sizeof(float));
    if (!model || !net->noise || !net->logits || !take(&room, 0) || !room.left) return BF_OVER_BUDGET;

    /* As in a profile: a device with vector kernels has an OS, and loads its model into RAM. */
    bf_config config = bf_default_config((bf_method_id)fields[METHOD]);
    config.weights_in_flash =
        strcmp(bf_kernels_name(BF_KERNELS_BEST), bf_kernels_name(BF_KERNELS_SCALAR)) == 0;
    config.ram_budget = room.left;
    config.lessons = 0;
    if (fields[IS_UPDATE]) config.settings.window = 1; /* tent's update is the same, and comes sooner */
    uint32_t random = 0x9E3779B9u;
    write_model(model, fields, &shape, &layout, &random);
    status = bf_read_shape(model, layout.text, &shape);
    if (status == BF_OK) status = bf_plan_memory(&shape, &config, &memory);
    if (status != BF_OK) return status;

    for (size_t i = 0; i < noise_bytes; i++) net->noise[i] = (uint8_t)(draw(&random) >> 24);
    return bf_open(model, layout.text, &config, room.next, (size_t)memory.arena_bytes, &net->runtime);
}

/* ---- Timing ---- */

static void step(const network *net, uint32_t frame) {
    bf_step(net->runtime, net->noise + frame * 37 % IMAGE_SHIFTS, net->logits);
}

/* The clock's smallest step, or 0 if it stands still. */
static uint64_t clock_tick(const bf_probe_host *host) {
    uint64_t tick = UINT64_MAX, last = host->now_ns();
    for (uint32_t reads = 0, changes = 0; changes < 8; reads++) {
        uint64_t now = host->now_ns();
        if (reads == 20000000) return 0;
        if (now == last) continue;
        if (now - last < tick) tick = now - last;
        last = now;
        changes++;
    }
    return tick;
}

/* Steps until a timing is long enough or, for a case that times an update, until one comes.
 * Prints what the timed frames do, and returns the number of steps. */
static uint16_t describe_case(const bf_probe_host *host, const network *net, size_t index,
                              const uint16_t *fields, uint64_t long_enough) {
    const bf_memory *memory = bf_get_memory(net->runtime);
    const bf_work *work = bf_last_work(net->runtime);
    uint64_t timed[5] = {0}, start = host->now_ns();
    uint16_t frames = 0;
    do {
        step(net, frames++);
        uint32_t added[5] = {1, work->forward_passes, work->backward_passes, work->optimiser_steps,
                             work->augmentations};
        for (int i = 0; i < 5; i++) timed[i] = added[i] + (fields[IS_UPDATE] ? 0 : timed[i]);
    } while (frames < MAX_FRAMES &&
             (fields[IS_UPDATE] ? !work->optimiser_steps : host->now_ns() - start < long_enough));
    line out;
    start_line(&out, is_int8(fields) ? "int8" : "case");
    add_number(&out, index);
    if (is_int8(fields)) {
        add_number(&out, frames);
        add_number(&out, fields[IS_CHECK]);
        for (const uint16_t *half = int8_work(fields) + 1; half < int8_layers(fields); half++)
            add_number(&out, *half);
        print_line(host, &out);
        return frames;
    }
    add_number(&out, memory->total_bytes);
    add_number(&out, (uint64_t)memory->trained_blocks);
    add_number(&out, (uint64_t)memory->table_pixels);
    for (int i = 0; i < 5; i++) add_number(&out, timed[i]);
    for (int i = 0; i < FIRST_BLOCK + 4 * fields[BLOCK_COUNT]; i++) add_number(&out, fields[i]);
    print_line(host, &out);
    return frames;
}

static uint64_t time_steps(const bf_probe_host *host, const network *net, uint32_t first, uint32_t end) {
    uint64_t start = host->now_ns();
    for (uint32_t frame = first; frame < end; frame++) step(net, frame);
    return host->now_ns() - start;
}

/* The median of a few short timings, of which an interrupt or another process spoils one or two.
 * Each starts from a reset, so that all do the same work. A long timing is taken once. */
static uint64_t time_case(const bf_probe_host *host, const network *net, uint32_t frames, int is_update) {
    uint64_t sorted[REPEATS], start = host->now_ns();
    uint32_t untimed = is_update ? frames - 1 : 0;
    int count = 0;
    if (!untimed) step(net, 0); /* warms the caches */
    do {
        bf_reset(net->runtime);
        time_steps(host, net, 0, untimed);
        uint64_t elapsed = time_steps(host, net, untimed, frames);
        int place = count++;
        for (; place > 0 && sorted[place - 1] > elapsed; place--) sorted[place] = sorted[place - 1];
        sorted[place] = elapsed;
    } while (count < REPEATS && host->now_ns() - start < LONG_TIMING);
    return sorted[(count - 1) / 2];
}

static void time_copying(const bf_probe_host *host, uint64_t long_enough) {
    size_t half = host->workspace_bytes / 2;
    uint8_t *workspace = host->workspace;
    uint64_t bytes = 0, start = host->now_ns(), elapsed;
    do {
        memcpy(workspace + half, workspace, half);
        bytes += half;
    } while ((elapsed = host->now_ns() - start) < long_enough);
    print_numbers(host, "copy", (uint64_t[]){bytes, elapsed}, 2);
}

/* `frames` holds each case's frame count, which the first round finds. */
static bf_status run_round(const bf_probe_host *host, const bf_probe_cases *plan, uint16_t *frames,
                           uint64_t long_enough) {
    size_t index = 0;
    for (const uint16_t *fields = plan->numbers; fields < plan->numbers + plan->count;
         fields = next_case(fields), index++) {
        network net;
        bf_status status = index < MAX_CASES ? open_case(host, fields, &net) : BF_TOO_LARGE;
        if (status == BF_OVER_BUDGET) continue;
        if (status != BF_OK) return status;
        if (!frames[index]) frames[index] = describe_case(host, &net, index, fields, long_enough);
        print_numbers(host, "time",
                      (uint64_t[]){index, time_case(host, &net, frames[index], fields[IS_UPDATE])}, 2);
    }
    time_copying(host, long_enough);
    return BF_OK;
}

int bf_probe_run(const bf_probe_host *host, const bf_probe_cases *plan) {
    uint16_t frames[MAX_CASES] = {0};
    line out;
    start_line(&out, "begin");
    add_number(&out, PROTOCOL_VERSION);
    add_text(&out, " ");
    add_text(&out, bf_kernels_name(BF_KERNELS_BEST));
    add_number(&out, host->workspace_bytes);
    print_line(host, &out);

    uint64_t long_enough = TICKS_IN_A_TIMING * clock_tick(host);
    if (!long_enough) return fail(host, "the clock given to the probe does not advance");
    if (long_enough < SHORTEST_TIMING) long_enough = SHORTEST_TIMING;
    memset(host->workspace, 1, host->workspace_bytes); /* an OS maps pages when they are first written */
    uint64_t end =
        host->now_ns() + MILLISECOND * (host->milliseconds ? host->milliseconds : DEFAULT_MILLISECONDS);
    for (int round = 0; round < MIN_ROUNDS || (round < MAX_ROUNDS && host->now_ns() < end); round++) {
        bf_status status = run_round(host, plan, frames, long_enough);
        if (status != BF_OK) return fail(host, bf_status_text(status));
    }
    if (host->ram_bytes) print_numbers(host, "fact ram", (uint64_t[]){host->ram_bytes}, 1);
    if (host->flash_bytes) print_numbers(host, "fact storage", (uint64_t[]){host->flash_bytes}, 1);
    if (host->before_end) host->before_end(host);
    print_numbers(host, "end", NULL, 0);
    return 0;
}
