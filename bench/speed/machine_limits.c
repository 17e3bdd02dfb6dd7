/* The most that this machine can do, as JSON: f32 fused multiply-adds, and bytes read from memory.
 * Compile it for the CPU that runs it: cc -O2 -march=native -ffp-contract=fast -pthread.
 *
 *   machine_limits THREADS */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, CHAINS = 24 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, CHAINS = 12 };
#else
enum { VECTOR_BYTES = 16, CHAINS = 24 };
#endif

enum { MAX_THREADS = 1024, ROUNDS = 40 << 20, MEMORY_BYTES = 1 << 30, HUGE_PAGE = 2 << 20 };
enum { PASSES = 4, MOST_STREAMS = 4, LINE_BYTES = 64, PREFETCH_BYTES = 2048 };

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));

typedef struct {
    char *memory;
    size_t bytes, streams;
    volatile float seed, sum; /* so that the compiler knows no input, and can drop no result */
    volatile uint64_t checksum;
} share;

static void *multiply_add(void *argument) {
    share *mine = argument;
    floats sums[CHAINS], factor = mine->seed + (floats){0};
#pragma GCC unroll 24 /* in every loop, or the sums would live in memory */
    for (int c = 0; c < CHAINS; c++)
        sums[c] = factor + (float)c;
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++)
            sums[c] = sums[c] * factor + factor;
    }
    floats total = {0};
#pragma GCC unroll 24
    for (int c = 0; c < CHAINS; c++)
        total += sums[c];
    for (size_t lane = 0; lane < VECTOR_BYTES / sizeof(float); lane++)
        mine->sum += total[lane];
    return NULL;
}

static void *read_memory(void *argument) {
    share *mine = argument;
    size_t stream_bytes = mine->bytes / mine->streams;
    const char *end = mine->memory + mine->bytes;
    words total = {0};
    for (int pass = 0; pass < PASSES; pass++) {
        for (size_t at = 0; at < stream_bytes; at += LINE_BYTES) {
            for (const char *line = mine->memory + at; line < end; line += stream_bytes) {
                __builtin_prefetch(line + PREFETCH_BYTES);
                for (size_t i = 0; i < LINE_BYTES / VECTOR_BYTES; i++)
                    total += ((const words *)line)[i];
            }
        }
    }
    mine->checksum = total[0] + total[1];
    return NULL;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double time_threads(void *(*work)(void *), share *shares, size_t threads) {
    pthread_t handles[MAX_THREADS];
    double start = seconds();
    for (size_t i = 0; i < threads; i++)
        if (pthread_create(&handles[i], NULL, work, &shares[i]))
            abort();
    for (size_t i = 0; i < threads; i++)
        pthread_join(handles[i], NULL);
    return seconds() - start;
}

/* CPUs differ in how many streams a core reads fastest, so the best count is taken. */
static double bytes_per_second(share *shares, size_t threads) {
    double best = 0;
    for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2) {
        for (size_t i = 0; i < threads; i++)
            shares[i].streams = streams;
        double rate = (double)(PASSES * threads * shares[0].bytes) /
                      time_threads(read_memory, shares, threads);
        best = rate > best ? rate : best;
    }
    return best;
}

int main(int argc, char **argv) {
    size_t threads = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MAX_THREADS) {
        fprintf(stderr, "usage: machine_limits THREADS\n");
        return 2;
    }
    char *memory = aligned_alloc(HUGE_PAGE, MEMORY_BYTES + HUGE_PAGE);
    if (!memory) {
        fprintf(stderr, "machine_limits: out of memory\n");
        return 3;
    }
#ifdef MADV_HUGEPAGE
    madvise(memory, MEMORY_BYTES, MADV_HUGEPAGE);
#endif
    memset(memory, 1, MEMORY_BYTES);
    static share shares[MAX_THREADS];
    size_t unit = (size_t)MOST_STREAMS * LINE_BYTES, bytes = MEMORY_BYTES / threads / unit * unit;
    for (size_t i = 0; i < threads; i++)
        shares[i] = (share){.memory = memory + i * bytes, .bytes = bytes, .seed = 0.5f};

    size_t flops = 2 * VECTOR_BYTES / sizeof(float) * CHAINS * ROUNDS * threads;
    printf("{\"flops_per_s\": %.4g, ", (double)flops / time_threads(multiply_add, shares, threads));
    printf("\"bytes_per_s\": %.4g}\n", bytes_per_second(shares, threads));
    free(memory);
    return 0;
}
