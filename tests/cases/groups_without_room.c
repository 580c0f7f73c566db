// More threads are alive at once than have room for a table of groups. A group that lacks their calls is incomplete.
// builds: default
// flags: -pthread
// hook: key
// options: --memory 1M --by "key: {arg0:i64}"
// calls: key=40
// untimed: key
// expect: [(group["calls"] < 40, group["complete"]) for group in function("key")["groups"]] == [(True, False)]
#include <pthread.h>

enum { THREADS = 40 };
static pthread_barrier_t all_called;
static pthread_barrier_t one_called;
volatile long sink;

__attribute__((noipa)) void key(long value) {
    sink = value;
}

static void *call_and_stay(void *unused) {
    key(7);
    pthread_barrier_wait(&one_called);
    pthread_barrier_wait(&all_called);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_called, 0, THREADS);
    pthread_barrier_init(&one_called, 0, 2);
    for (int index = 0; index < THREADS; index++) {
        pthread_create(&threads[index], 0, call_and_stay, 0);
        pthread_barrier_wait(&one_called);
    }
    for (int index = 0; index < THREADS; index++) {
        pthread_join(threads[index], 0);
    }
}
