/* A pool of threads for the core's parallel-for, on CPython's portable threads and locks.
 *
 * A layer takes a fraction of a millisecond, so a helper spins for a moment before it sleeps. Each thread
 * starts on its own share of the tasks, which its cache still holds from the layer before, and then takes
 * what the others have left. So a slow core, a busy machine or a fork costs only speed. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>

#include "host.h"

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
typedef volatile long atomic;
#define load(value) _InterlockedOr(value, 0)
#define exchange(value, new_value) _InterlockedExchange(value, new_value)
#define add(value, amount) _InterlockedExchangeAdd(value, amount)
#else
#include <stdatomic.h>
typedef atomic_long atomic;
#define load(value) atomic_load(value)
#define exchange(value, new_value) atomic_exchange(value, new_value)
#define add(value, amount) atomic_fetch_add(value, amount)
#endif

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#define relax() _mm_pause()
#else
#define relax() (void)0
#endif

enum { SPIN_NANOSECONDS = 200000, CACHE_LINE = 64 };

typedef struct helper {
    struct pool *pool;
    int index;
    PyThread_type_lock alarm; /* held, but for a wake-up */
    atomic offered, busy, asleep;
    char apart[CACHE_LINE];
} helper;

typedef struct pool {
    bf_task task;
    void *argument;
    int threads, count;
    atomic taken[BF_MAX_TASKS];
    atomic closed, users;           /* the last user frees the pool */
    helper helpers[BF_MAX_THREADS]; /* the first is unused: worker 0 is the caller */
} pool;

static void leave(pool *self) {
    if (add(&self->users, -1) != 1) return;
    for (int index = 1; index < self->threads; index++)
        if (self->helpers[index].alarm) PyThread_free_lock(self->helpers[index].alarm);
    free(self);
}

static void wake(helper *sleeper) {
    if (load(&sleeper->asleep) && exchange(&sleeper->asleep, 0)) PyThread_release_lock(sleeper->alarm);
}

static int is_wanted(helper *self) { return load(&self->offered) || load(&self->pool->closed); }

static void wait_until_wanted(helper *self) {
    uint64_t start = bf_host_nanoseconds(NULL);
    while (!is_wanted(self)) {
        relax();
        if (bf_host_nanoseconds(NULL) - start < SPIN_NANOSECONDS) continue;
        exchange(&self->asleep, 1);
        /* Whoever clears `asleep` first decides: if the caller did, the alarm is on its way. */
        if (!is_wanted(self) || !exchange(&self->asleep, 0)) PyThread_acquire_lock(self->alarm, WAIT_LOCK);
        return;
    }
}

static void try_task(pool *self, int index, int worker) {
    if (!load(&self->taken[index]) && !exchange(&self->taken[index], 1))
        self->task(self->argument, index, worker);
}

static void work(pool *self, int worker) {
    int end = (worker + 1) * self->count / self->threads;
    for (int index = worker * self->count / self->threads; index < end; index++)
        try_task(self, index, worker);
    for (int index = self->count - 1; index >= 0; index--) try_task(self, index, worker);
}

static void serve(void *argument) {
    helper *self = argument;
    while (!load(&self->pool->closed)) {
        wait_until_wanted(self);
        if (!exchange(&self->offered, 0)) continue;
        work(self->pool, self->index);
        exchange(&self->busy, 0);
    }
    leave(self->pool);
}

void *bf_host_open_pool(int threads) {
    pool *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    self->threads = threads < BF_MAX_THREADS ? threads : BF_MAX_THREADS;
    exchange(&self->users, 1);
    for (int index = 1; index < self->threads; index++) {
        helper *each = &self->helpers[index];
        each->pool = self;
        each->index = index;
        each->alarm = PyThread_allocate_lock();
        if (!each->alarm) continue;
        PyThread_acquire_lock(each->alarm, WAIT_LOCK);
        add(&self->users, 1);
        if (PyThread_start_new_thread(serve, each) == (unsigned long)-1) add(&self->users, -1);
    }
    return self;
}

void bf_host_close_pool(void *opened) {
    pool *self = opened;
    exchange(&self->closed, 1);
    for (int index = 1; index < self->threads; index++) wake(&self->helpers[index]);
    leave(self);
}

void bf_host_parallel_for(void *opened, bf_task task, void *argument, int count) {
    pool *self = opened;
    self->task = task;
    self->argument = argument;
    self->count = count;
    for (int index = 0; index < count; index++) exchange(&self->taken[index], 0);
    for (int index = 1; index < self->threads; index++) {
        exchange(&self->helpers[index].busy, 1);
        exchange(&self->helpers[index].offered, 1);
        wake(&self->helpers[index]);
    }
    work(self, 0);
    for (int index = 1; index < self->threads; index++) {
        helper *each = &self->helpers[index];
        int never_began = load(&each->offered) && exchange(&each->offered, 0);
        while (!never_began && load(&each->busy)) relax();
    }
}
