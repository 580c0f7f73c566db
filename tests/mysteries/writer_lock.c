// Readers wait for a writer, which computes while it has the lock.
// says: read-write lock
#include "server.h"

static pthread_rwlock_t routes_lock = PTHREAD_RWLOCK_INITIALIZER;
static volatile unsigned long routes;

static void *rebuild(void *unused) {
    while (usleep(200000) == 0) {
        pthread_rwlock_wrlock(&routes_lock);
        for (long route = 0; route < 60000000; route++) routes = routes * 31 + route;  // HOLDER
        pthread_rwlock_unlock(&routes_lock);
    }
    return unused;
}

__attribute__((noinline)) long handle(const char *path) {
    long answer = usual_work(path);
    pthread_rwlock_rdlock(&routes_lock);  // CAUSE
    answer += routes & 1;
    pthread_rwlock_unlock(&routes_lock);
    return answer;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, rebuild, NULL);
    return serve();
}
