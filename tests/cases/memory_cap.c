// More threads and paths than the recording has room for: calls go untimed, but none is lost.
// not-with: clang
// flags: -pthread
// hook: left right
// options: --memory 1M
// calls: left=409500 right=409500
// untimed: left right
// expect: "--memory" in stderr and function("left")["untimed_reasons"]["out_of_memory"] > 0
#include <pthread.h>
#include <stdio.h>

static pthread_barrier_t all_alive;
long right(int depth);

__attribute__((noipa)) long left(int depth) {
    return depth ? 3 * left(depth - 1) ^ right(depth - 1) : 1;
}

__attribute__((noipa)) long right(int depth) {
    return depth ? 5 * left(depth - 1) ^ right(depth - 1) : 2;
}

static void *worker(void *unused) {
    long result = left(11) + right(11);
    pthread_barrier_wait(&all_alive);
    return (void *)result;
}

int main(void) {
    pthread_t threads[100];
    pthread_barrier_init(&all_alive, 0, 100);
    for (int i = 0; i < 100; i++) {
        pthread_create(&threads[i], 0, worker, 0);
    }
    for (int i = 0; i < 100; i++) {
        void *result;
        pthread_join(threads[i], &result);
        printf("%p\n", result);
    }
}
