// For each line of input, a second thread takes the loader's lock and waits in it for the main thread, or is let go.
#include "common.h"
#include <link.h>
#include <semaphore.h>

static sem_t inside, may_leave;

static int visit(struct dl_phdr_info *module, size_t size, void *data) {
    sem_post(&inside);
    sem_wait(&may_leave);
    return 1;
}

static void *walk(void *unused) {
    dl_iterate_phdr(visit, 0);
    return 0;
}

int main(void) {
    char line[8];
    sem_init(&inside, 0, 0);
    sem_init(&may_leave, 0, 0);
    setbuf(stdout, 0);
    say_ready();
    while (fgets(line, sizeof line, stdin)) {
        pthread_t other;
        pthread_create(&other, 0, walk, 0);
        sem_wait(&inside);
        puts("locked");
        fgets(line, sizeof line, stdin);
        sem_post(&may_leave);
        pthread_join(other, 0);
        puts("unlocked");
    }
}
