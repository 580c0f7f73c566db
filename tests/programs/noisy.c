/* A noisy program. It prints "FUNCTION NANOSECONDS" for each call, and `noisy 30` makes `parse` do 30% more work. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { CALLS = 4000, KEYS = 256 };

static volatile uint64_t sink;
static uint64_t times[CALLS][2];

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void parse(long length) {
    uint64_t hash = sink;
    for (long index = 0; index < length; index++) {
        hash = (hash ^ (uint64_t)index) * 0x100000001b3;
    }
    sink = hash;
}

static int compare(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static void sort(size_t count) {
    int *keys = malloc(count * sizeof *keys);
    if (!keys) {
        abort();
    }
    for (size_t index = 0; index < count; index++) {
        keys[index] = rand() % 100000;
    }
    qsort(keys, count, sizeof *keys, compare);
    sink = (uint64_t)keys[0];
    free(keys);
}

int main(int argc, char **argv) {
    long percent = 100 + (argc > 1 ? atol(argv[1]) : 0);
    srand((unsigned)now());
    for (int call = 0; call < CALLS; call++) {
        /* Sizes vary fourfold, and one input in fifty is ten times as large. */
        long length = (4000 + rand() % 12000) * (rand() % 50 ? 1 : 10);
        size_t count = KEYS / 4 + (size_t)(rand() % KEYS);
        uint64_t start = now();
        parse(length * percent / 100);
        uint64_t middle = now();
        sort(count);
        times[call][0] = middle - start;
        times[call][1] = now() - middle;
        if (call % 100 == 0) {
            usleep(1000);
        }
    }
    for (int call = 0; call < CALLS; call++) {
        printf("parse %llu\nsort %llu\n", (unsigned long long)times[call][0], (unsigned long long)times[call][1]);
    }
}
