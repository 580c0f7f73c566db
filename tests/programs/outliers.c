// A busy thread whose calls of `work` take 5 µs, but for some that take 300 µs more.
// usage: outliers KIND COUNT
//   faults              those calls touch new pages
//   preemption          a thread on the same CPU wakes and spins
//   beside-faults       they compute, with page faults just before and after
//   beside-preemption   they compute, with a preemption just before and after
// It prints the id of each outlier that nothing else disturbed, and last how many other calls lost the CPU.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { USUAL = 5000, OUTLIER = 300000, DISTURBANCE = 60000, PAGE = 4096, PAGES = 8192 };
enum job { PLAIN, FAULT, COMPUTE };

static char *pages;
static long next_page;
static long disturbed_calls;
static sem_t bell;
static volatile long rival_turns;
static volatile long burst = OUTLIER;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Gives the time that went to steps of over 20 µs, in which something else must have had the CPU.
static long spend(long time, int on_faults) {
    long previous = now();
    long lost = 0;
    while (time > 0) {
        if (on_faults) {
            pages[next_page++ % PAGES * PAGE] = 1;
        }
        long step = now() - previous;
        previous += step;
        if (step > 20000) {
            lost += step;
        } else {
            time -= step;
        }
    }
    return lost;
}

// Says whether it was an outlier, and for the planted reason alone.
__attribute__((noipa)) int work(long id, enum job job) {
    long turns = rival_turns;
    long lost = spend(job == PLAIN ? USUAL : USUAL + OUTLIER, job == FAULT);
    int is_planted = rival_turns == turns && lost < DISTURBANCE;
    if (job == PLAIN) {
        is_planted = rival_turns == turns + 1 && lost >= OUTLIER && lost < OUTLIER + DISTURBANCE;
    }
    disturbed_calls += !is_planted && lost >= DISTURBANCE;
    return is_planted;
}

static void *wake_by_timer(void *unused) {
    for (;;) {
        usleep(2000 + rand() % 2000);
        spend(OUTLIER, 0);
        rival_turns++;
    }
}

static void *wake_by_bell(void *unused) {
    for (;;) {
        sem_wait(&bell);
        spend(burst, 0);
        rival_turns++;
    }
}

static void start_rival_on_this_cpu(void *(*rival)(void *)) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t thread;
    pthread_create(&thread, NULL, rival, NULL);
}

static void be_preempted(void) {
    long turns = rival_turns;
    sem_post(&bell);
    while (rival_turns == turns) {
        sched_yield();
    }
}

static void take_faults(void) { spend(burst, 1); }

static void do_nothing(void) {}

int main(int count, char **arguments) {
    const char *kind = arguments[1];
    int outliers = atoi(arguments[2]);
    pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, PAGES * PAGE, MADV_NOHUGEPAGE);
    sem_init(&bell, 0, 0);
    enum job job = COMPUTE;
    void (*beside)(void) = do_nothing;
    if (strcmp(kind, "faults") == 0) {
        job = FAULT;
    } else if (strcmp(kind, "preemption") == 0) {
        job = PLAIN;
        start_rival_on_this_cpu(wake_by_timer);
    } else if (strcmp(kind, "beside-faults") == 0) {
        beside = take_faults;
    } else {
        beside = be_preempted;
        start_rival_on_this_cpu(wake_by_bell);
    }

    long id = 0;
    unsigned seed = 1;
    for (int outlier = 0; outlier < outliers; outlier++) {
        madvise(pages, PAGES * PAGE, MADV_DONTNEED);
        for (int usual = 400 + rand_r(&seed) % 400; usual > 0; usual--) {
            if (work(++id, PLAIN) && job == PLAIN) {
                printf("%ld\n", id);
            }
        }
        // From bursts that fit between two baselines to those as long as the outlier.
        burst = 10000 + rand_r(&seed) % (OUTLIER - 10000);
        beside();
        int is_undisturbed = work(++id, job);
        beside();
        if (is_undisturbed) {
            printf("%ld\n", id);
        }
    }
    printf("%ld\n", disturbed_calls);
}
