// Every request appends to a journal under a file lock, which a backup takes now and then.
// says: flock on
// says: journal.txt
#include "server.h"
#include <fcntl.h>
#include <sys/file.h>

static int journal;

static void *back_up(void *unused) {
    int own = open("journal.txt", O_RDONLY);
    while (usleep(200000) == 0) {
        flock(own, LOCK_EX);
        usleep(50000);
        flock(own, LOCK_UN);
    }
    return unused;
}

__attribute__((noinline)) long handle(const char *path) {
    long answer = usual_work(path);
    answer += flock(journal, LOCK_EX);  // CAUSE
    return answer + flock(journal, LOCK_UN);
}

int main(void) {
    pthread_t thread;
    journal = open("journal.txt", O_CREAT | O_WRONLY, 0600);
    pthread_create(&thread, NULL, back_up, NULL);
    return serve();
}
