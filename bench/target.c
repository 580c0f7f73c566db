// target MODE [THREADS|STEPS [CALLS]]: prints the ns per call, the ns of a floor, and the peak RSS in kB.
// `start` prints the time instead. `rare` and `slower` print the share of the time spent outside `wait_for`, which
// is called every 300,000 ticks or gets slower on every call. `known` alternates between `steps` and an unhooked copy, and
// prints the copy's median and mean ns.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <x86intrin.h>

#define FUNCTION __attribute__((noipa)) long
// clang-format off
#define TEN(macro, n) \
    macro(n##0) macro(n##1) macro(n##2) macro(n##3) macro(n##4) \
    macro(n##5) macro(n##6) macro(n##7) macro(n##8) macro(n##9)
#define TENS(macro, n) \
    TEN(macro, n##0) TEN(macro, n##1) TEN(macro, n##2) TEN(macro, n##3) TEN(macro, n##4) \
    TEN(macro, n##5) TEN(macro, n##6) TEN(macro, n##7) TEN(macro, n##8) TEN(macro, n##9)
#define THOUSAND(macro) \
    TENS(macro, 0) TENS(macro, 1) TENS(macro, 2) TENS(macro, 3) TENS(macro, 4) \
    TENS(macro, 5) TENS(macro, 6) TENS(macro, 7) TENS(macro, 8) TENS(macro, 9)
// clang-format on
#define DEFINE(n)                     \
    FUNCTION many_##n(long x) {       \
        return x * 0x9e3779b9 + 1##n; \
    }
#define NAME(n) many_##n,
THOUSAND(DEFINE)
static long (*const many[])(long) = {THOUSAND(NAME)};

enum { ROUNDS = 10 };

static const char *mode;
static long calls = 2000000;
static volatile long sink;
static short order[1 << 16];

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static inline __attribute__((always_inline)) long spin(long steps) {
    for (long left = steps; left; left--) {
        asm volatile("imul %0, %0" : "+r"(steps));
    }
    return steps;
}

FUNCTION work(long n, const char *label) {
    return n * 0x9e3779b9 + label[0] + 100000;
}

FUNCTION finish(long n) {
    return n * 0x9e3779b9 + 200000;
}

FUNCTION parent(long n, const char *label) {
    return work(n, label) + work(n + 1, label) + work(n + 2, label);
}

FUNCTION dispatch(long count) {
    long sum = 0;
    while (count--) {
        sum += many[order[count & 0xffff]](count);
    }
    return sum;
}

__attribute__((aligned(64))) FUNCTION steps(long count) {
    return spin(count);
}

__attribute__((aligned(64))) FUNCTION unhooked(long count) {
    return spin(count);
}

FUNCTION ten_steps(long count) {
    for (int n = 0; n < 10; n++) {
        sink = steps(count);
        _mm_lfence();
        sink = unhooked(count);
        _mm_lfence();
    }
    return 0;
}

FUNCTION wait_for(long ticks) {
    long start = __rdtsc();
    long waited;
    while ((waited = __rdtsc() - start) < ticks) {
    }
    return waited;
}

static int by_size(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void known(long count) {
    static double each[100000];
    for (long call = 0; call < calls; call++) {
        double start = now(CLOCK_MONOTONIC);
        double clock = now(CLOCK_MONOTONIC) - start;
        for (int n = 0; n < 10; n++) {
            sink = unhooked(count);
            _mm_lfence();
        }
        each[call] = (now(CLOCK_MONOTONIC) - start - 2 * clock) / 10;
        sink = ten_steps(count);
        _mm_lfence();
    }
    qsort(each, calls, sizeof *each, by_size);
    double sum = 0;
    for (long call = 0; call < calls; call++) {
        sum += each[call];
    }
    printf("%f %f\n", each[calls / 2], sum / calls);
}

static void outside(long first, long step) {
    long start = __rdtsc();
    long inside = 0;
    for (long n = 0; n < 1500; n++) {
        inside += wait_for(first + n * step);
    }
    printf("%f\n", 1 - (double)inside / (__rdtsc() - start));
}

static void *measure(void *out) {
    char text[] = "select * from orders";
    char *label = strcmp(mode, "heap") ? text : strdup(text);
    char *keys[] = {strdup(text), strdup("select * from offers"), strdup("delete from sessions"), strdup("commit")};
    double *best = out;
    long count = calls / ROUNDS;
    long sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now(CLOCK_MONOTONIC);
        if (!strcmp(mode, "nested")) {
            for (long n = 0; n < count; n += 4) {
                sum += parent(n, label);
            }
        } else if (!strcmp(mode, "span")) {
            for (long n = 0; n < count; n++) {
                sum += finish(work(n, label));
            }
        } else if (!strcmp(mode, "pair")) {
            for (long n = 0; n < count; n++) {
                sum += work(n, label) + finish(n);
            }
        } else if (!strcmp(mode, "keys")) {
            for (long n = 0; n < count; n++) {
                sum += work(n, keys[order[n & 0xffff] % 4]);
            }
        } else if (!strcmp(mode, "many")) {
            sum += dispatch(count);
        } else {
            for (long n = 0; n < count; n++) {
                sum += work(n, label);
            }
        }
        double middle = now(CLOCK_MONOTONIC);
        for (long n = 0; n < 100000; n++) {
            sum += __rdtsc();
            sum += __rdtsc();
        }
        double each[] = {(middle - start) / count, (now(CLOCK_MONOTONIC) - middle) / 100000};
        for (int i = 0; i < 2; i++) {
            if (!round || each[i] < best[i]) {
                best[i] = each[i];
            }
        }
    }
    return (void *)sum;
}

int main(int argc, char **argv) {
    double started = now(CLOCK_REALTIME);
    double best[2][2] = {0};
    mode = argv[1];
    if (!strcmp(mode, "start")) {
        printf("%.0f\n", started);
        sink = work(1, "");
        return 0;
    }
    int threads = argc > 2 && atoi(argv[2]) == 2 ? 2 : 1;
    if (argc > 3) {
        calls = atol(argv[3]);
    }
    if (!strcmp(mode, "known")) {
        known(atol(argv[2]));
        return 0;
    }
    if (!strcmp(mode, "rare")) {
        outside(300000, 0);
        return 0;
    }
    if (!strcmp(mode, "slower")) {
        outside(10000, 100);
        return 0;
    }
    for (int i = 0; i < 1 << 16; i++) {
        order[i] = rand() % 1000;
    }
    pthread_t ids[2];
    for (int i = 0; i < threads; i++) {
        pthread_create(&ids[i], 0, measure, best[i]);
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(ids[i], 0);
    }
    char line[256];
    long peak = 0;
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) {
        sscanf(line, "VmHWM: %ld", &peak);
    }
    printf("%f %f %ld\n", (best[0][0] + best[1][0]) / threads, (best[0][1] + best[1][1]) / threads, peak);
}
