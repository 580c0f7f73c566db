// locks MODE: workers whose waits look like those for a mutex that is taken in turns.
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { CONTENDED = 2, ROUNDS = 60, SLOW_ROUND = 40 };

static sem_t asked, answered;

static void start(void *(*work)(void *), const char *name) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_setname_np(thread, name);
}

static pthread_mutex_t *_Atomic job_lock;
static atomic_int is_done;

static void *pass_through_locks(void *unused) {
    for (unsigned round = 0; sem_wait(&asked) == 0; round++) {
        pthread_mutex_t *lock = job_lock;
        pthread_mutex_lock(lock);
        pthread_mutex_unlock(lock);
        is_done = 1;
        for (volatile unsigned delay = round * 37 % 3000; delay > 0; delay--);
    }
    return unused;
}

// Each job has a mutex of its own, whose page goes away just as the worker that waited for it goes idle.
static void unmapped(void) {
    start(pass_through_locks, "worker");
    for (time_t end = time(NULL) + 3; time(NULL) < end;) {
        pthread_mutex_t *lock = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_mutex_lock(lock);
        job_lock = lock;
        is_done = 0;
        sem_post(&asked);
        while (*(volatile int *)lock != CONTENDED);
        pthread_mutex_unlock(lock);
        while (!is_done);
        munmap(lock, 4096);
        for (volatile int delay = 5000; delay > 0; delay--);
    }
}

static atomic_int countdown;

static void *count_down(void *unused) {
    while (sem_wait(&asked) == 0) {
        usleep(2000);
        countdown = 0;
        syscall(SYS_futex, &countdown, FUTEX_WAKE_PRIVATE, 1);
    }
    return unused;
}

// A latch for two has the value of a contended mutex.
static void latch(void) {
    start(count_down, "helper");
    int poller = epoll_create1(0);
    for (int round = 0; epoll_wait(poller, &(struct epoll_event){0}, 1, 2) == 0 && round < ROUNDS; round++) {
        countdown = CONTENDED;
        sem_post(&asked);
        while (countdown) syscall(SYS_futex, &countdown, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
        usleep(round == SLOW_ROUND ? 300000 : 1000);  // after_latch
    }
}

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static int queue[2];
static ssize_t jobs_at_hand;

static void *take_jobs(void *unused) {
    for (char jobs[2];;) {
        pthread_mutex_lock(&queue_lock);
        if (jobs_at_hand == 0) jobs_at_hand = read(queue[0], jobs, sizeof jobs);
        int is_first = jobs_at_hand-- == sizeof jobs;
        pthread_mutex_unlock(&queue_lock);
        usleep(is_first ? 6000 : 2000);
        sem_post(&answered);
    }
    return unused;
}

// Jobs come in pairs. The worker that waited for the lock finds the second at hand, and later has the lock for free.
static void retaken(void) {
    if (pipe(queue)) return;
    start(take_jobs, "worker");
    start(take_jobs, "worker");
    for (int round = 0; round < ROUNDS; round++) {
        usleep(3000);
        if (write(queue[1], "ab", 2) != 2) return;
        sem_wait(&answered);
        sem_wait(&answered);
    }
    usleep(20000);
}

static void *answer_slowly(void *unused) {
    while (sem_wait(&asked) == 0) {
        usleep(300000);
        sem_post(&answered);
    }
    return unused;
}

static void ping(struct sockaddr_un *address) {
    int clients[2];
    for (int index = 0; index < 2; index++) {
        clients[index] = socket(AF_UNIX, SOCK_STREAM, 0);
        connect(clients[index], (struct sockaddr *)address, sizeof *address);
    }
    for (char reply[4]; write(clients[0], "ping", 4) == 4 && read(clients[0], reply, 4) == 4;) usleep(1000);
}

// An event loop closes one client, serves another, and then waits for a helper.
static void closing(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(address.sun_path);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 2)) return;
    if (fork() == 0) {
        ping(&address);
        _exit(0);
    }
    int busy = accept(listener, NULL, NULL), quiet = accept(listener, NULL, NULL), poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, busy, &(struct epoll_event){EPOLLIN});
    start(answer_slowly, "helper");
    for (int round = 0; epoll_wait(poller, &(struct epoll_event){0}, 1, -1) == 1 && round < ROUNDS; round++) {
        if (round == SLOW_ROUND) close(quiet);
        if (read(busy, (char[4]){0}, 4) != 4 || write(busy, "pong", 4) != 4) return;
        if (round == SLOW_ROUND) {
            sem_post(&asked);
            sem_wait(&answered);  // after_close
        }
    }
}

int main(int count, char **arguments) {
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    if (!strcmp(arguments[1], "unmapped")) unmapped();
    if (!strcmp(arguments[1], "latch")) latch();
    if (!strcmp(arguments[1], "retaken")) retaken();
    if (!strcmp(arguments[1], "closing")) closing();
    puts("done");
}
