// Threads end inside hooked calls, by pthread_exit and by cancellation, and call again from their destructors.
// flags: -pthread
// hook: leave block farewell
// calls: leave=100 block=100 farewell=400
// expect: function("leave")["unwound"] == function("block")["unwound"] == 100
// expect: profile["in_flight"] == []
// not-with: llvm-unwinder static-unwinder
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <cstdio>

static sem_t is_blocked;
static pthread_key_t key;
static int farewells;

__attribute__((noipa)) void farewell(void *) {
    farewells++;
}

__attribute__((noipa)) void leave() {
    pthread_exit(nullptr);
}

__attribute__((noipa)) int block() {
    return sem_post(&is_blocked) + pause();
}

struct Local {
    ~Local() {
        farewell(this);
    }
};

static void *run(void *is_cancelled) {
    thread_local Local local;
    pthread_setspecific(key, &local);
    if (is_cancelled) {
        block();
    } else {
        leave();
    }
    return &local;
}

int main() {
    sem_init(&is_blocked, 0, 0);
    pthread_key_create(&key, farewell);
    for (long round = 0; round < 200; round++) {
        pthread_t thread;
        pthread_create(&thread, nullptr, run, (void *)(round % 2));
        if (round % 2) {
            sem_wait(&is_blocked);
            pthread_cancel(thread);
        }
        pthread_join(thread, nullptr);
    }
    std::printf("%d\n", farewells);
}
