// A semaphore guards one connection, which a report keeps while it waits for an answer that never comes.
// says: semaphore
#include "server.h"
#include <poll.h>
#include <semaphore.h>

static sem_t connections;

static void *report(void *unused) {
    while (usleep(200000) == 0) {
        sem_wait(&connections);
        poll(NULL, 0, 60);  // HOLDER
        sem_post(&connections);
    }
    return unused;
}

__attribute__((noinline)) long handle(const char *path) {
    long answer = usual_work(path);
    sem_wait(&connections);  // CAUSE
    return answer + sem_post(&connections);
}

int main(void) {
    pthread_t thread;
    sem_init(&connections, 0, 1);
    pthread_create(&thread, NULL, report, NULL);
    return serve();
}
