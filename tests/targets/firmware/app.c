/* An application with no operating system, which qemu-user runs: it needs only read, write and exit.
 *
 * It reads a flash partition and grey camera frames from standard input. For the compiled-in model and
 * then for the partition, it writes the status and each frame's logits, and teaches each frame.
 * Last comes its deepest stack. */
#include "bitfleet_model.h"

enum { FRAMES = 3, FRAME_WIDTH = 64, FRAME_HEIGHT = 48, PARTITION_WORDS = 1 << 16, STACK_WORDS = 4096 };
#define PAINT 0xA5C3E187u

#ifdef __riscv
enum { READ = 63, WRITE = 64, EXIT = 93 };
#define STACK_POINTER(place) __asm__ volatile("mv %0, sp" : "=r"(place))
__asm__(".globl _start\n_start: .option push\n.option norelax\nla gp, __global_pointer$\n.option pop\n"
        "j run\ncall_host: mv a7, a3\necall\nret");
#else
enum { READ = 3, WRITE = 4, EXIT = 1 };
#define STACK_POINTER(place) __asm__ volatile("mov %0, sp" : "=r"(place))
__asm__(".text\n.globl _start\n.thumb_func\n_start: bl run\n"
        ".thumb_func\ncall_host: push {r7, lr}\nmov r7, r3\nsvc 0\npop {r7, pc}");
#endif
long call_host(long first, const void *second, size_t third, long number);

static uint32_t partition[PARTITION_WORDS];
static uint8_t frames[FRAMES][FRAME_WIDTH * FRAME_HEIGHT], image[BF_MODEL_IMAGE_BYTES];
static uint8_t state[BF_MODEL_MOST_STATE_BYTES], report[32 * 1024];
static float logits[BF_MODEL_CLASSES];
static bf_frame frame = {
    .format = BF_GREY, .bytes = sizeof frames[0], .width = FRAME_WIDTH, .height = FRAME_HEIGHT};

static void read_all(void *place, size_t bytes) {
    for (size_t done = 0; done < bytes;)
        done += (size_t)call_host(0, (uint8_t *)place + done, bytes - done, READ);
}

static void write_word(uint32_t word) { call_host(1, &word, sizeof word, WRITE); }

void run(void) {
    read_all(partition, sizeof partition);
    read_all(frames, sizeof frames);
    volatile uint32_t *top;
    STACK_POINTER(top);
    for (int depth = 1; depth <= STACK_WORDS; depth++) top[-depth] = PAINT;

    static bf_shape shape;
    static bf_config config;
    static bf_memory memory;
    config = bf_default_config(BF_EBAR); /* whose plan goes deepest */
    if (bf_read_model(bf_model_file, BF_MODEL_FILE_BYTES, &shape) != BF_OK) call_host(5, 0, 0, EXIT);
    if (bf_plan_memory(&shape, &config, &memory) != BF_OK) call_host(6, 0, 0, EXIT);

    for (int is_partition = 0; is_partition < 2; is_partition++) {
        bf_runtime *runtime;
        bf_status status = is_partition ? bf_model_open_partition(partition, sizeof partition, &runtime)
                                        : bf_model_open(&runtime);
        write_word(status);
        for (int index = 0; status == BF_OK && index < FRAMES; index++) {
            frame.pixels = frames[index];
            if (bf_convert_frame(&frame, bf_get_shape(runtime), image) != BF_OK) call_host(1, 0, 0, EXIT);
            bf_step(runtime, image, logits);
            call_host(1, logits, sizeof logits, WRITE);
            if (bf_teach(runtime, image, bf_label(runtime, (uint32_t)index)) != BF_OK) call_host(7, 0, 0, EXIT);
            size_t bytes = bf_state_bytes(runtime);
            if (bytes > sizeof state || bf_save_state(runtime, state, bytes) != BF_OK)
                call_host(2, 0, 0, EXIT);
            if (bf_load_state(runtime, state, bytes) != BF_OK) call_host(3, 0, 0, EXIT);
            if (bf_save_report(runtime, "board", report, sizeof report, &bytes) != BF_OK)
                call_host(4, 0, 0, EXIT);
        }
    }

    int depth = STACK_WORDS;
    while (top[-depth] == PAINT) depth--;
    write_word((uint32_t)depth * sizeof *top);
    call_host(0, 0, 0, EXIT);
}
