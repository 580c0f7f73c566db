// shared_mutex hold|wait: two processes and one mutex. The holder says how often it was stopped while it had it.
#include "common.h"
#include <sys/resource.h>

static pthread_mutex_t *mutex;

KEPT void handle(void) {
    pthread_mutex_lock(mutex);
}

static long waits(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

KEPT void hold(void) {
    const int contended = 2;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutex_lock(mutex);
    say_ready();
    while (*(volatile int *)mutex != contended) {
        usleep(1000);
    }
    long before = waits();
    spin(300000);
    printf("%ld stops\n", waits() - before);
    pthread_mutex_unlock(mutex);
}

int main(int count, char **arguments) {
    int file = open("mutex", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, PAGE) != 0) {
        return 1;
    }
    mutex = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (strcmp(arguments[1], "hold") == 0) {
        hold();
    } else {
        handle();
    }
}
