// Six causes of slowness, each met by one call in ten thousand, and a control with none.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) void

enum { CALLS = 10000, PLANTED = 7777 };

static volatile long sum;
static volatile long is_crowded;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_ready;
static int ends[2];

static inline __attribute__((always_inline)) void spin(long steps) {
    while (steps--) {
        sum++;
    }
}

FUNCTION case_quadratic(int id, long rows) {
    spin(rows * rows);
}

FUNCTION case_mutex(int id) {
    pthread_mutex_lock(&mutex);
    spin(100);
    pthread_mutex_unlock(&mutex);
}

FUNCTION case_read(int id) {
    char byte;
    sum += read(ends[0], &byte, 1);
}

FUNCTION case_faults(int id, char *pages, long count) {
    for (long page = 0; page < count; page++) {
        pages[page * 4096] = 1;
    }
}

FUNCTION compress(int id) {
    spin(id == PLANTED ? 400000000 : 100);
}

FUNCTION encode(int id) {
    compress(id);
    sum++;
}

FUNCTION case_callee(int id) {
    encode(id);
    sum++;
}

FUNCTION case_preempted(int id) {
    for (long until = clock() + 300000; is_crowded && clock() < until;) {
        spin(1000);
    }
    spin(100);
}

FUNCTION case_control(int id) {
    spin(100);
}

static void *hold(void *_) {
    pthread_mutex_lock(&mutex);
    sem_post(&is_ready);
    usleep(400000);
    pthread_mutex_unlock(&mutex);
    return 0;
}

static void *feed(void *_) {
    usleep(400000);
    sum += write(ends[1], "x", 1);
    return 0;
}

static void *crowd(void *_) {
    while (is_crowded) {
        spin(1000);
    }
    return 0;
}

static inline __attribute__((always_inline)) void serve(int id, char *pages) {
    int is_planted = id == PLANTED;
    pthread_t threads[4];
    case_quadratic(id, is_planted ? 20000 : 10);
    if (is_planted) {
        pthread_create(threads, 0, hold, 0);
        sem_wait(&is_ready);
    }
    case_mutex(id);
    if (is_planted) {
        pthread_create(threads, 0, feed, 0);
    } else {
        sum += write(ends[1], "x", 1);
    }
    case_read(id);
    case_faults(id, pages, is_planted ? 150000 : 1);
    case_callee(id);
    for (int i = 0; is_planted && i < 4; i++) {
        is_crowded = 1;
        pthread_create(threads + i, 0, crowd, 0);
    }
    case_preempted(id);
    is_crowded = 0;
    for (int i = 0; is_planted && i < 4; i++) {
        pthread_join(threads[i], 0);
    }
    case_control(id);
}

int main(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    char *pages = mmap(0, 150000 * 4096L, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 150000 * 4096L, MADV_NOHUGEPAGE);
    if (pipe(ends) || sem_init(&is_ready, 0, 0) || sched_setaffinity(0, sizeof one, &one)) {
        return 1;
    }
    for (int id = 0; id < CALLS; id++) {
        serve(id, pages);
    }
}
