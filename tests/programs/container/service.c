// A service that answers each line of input. `spin`, `lock` and `plugin` are slow, each in its own way. Its worker, a
// child process, takes `nap` and `hang`, and `kill` kills that.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_wanted, is_held;
static int to_worker[2], from_worker[2];
static pid_t worker;

static long cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((noipa)) static void checksum(void) {
    for (long end = cpu_milliseconds() + 80; cpu_milliseconds() < end;) {
        for (volatile int round = 0; round < 1000000; round++);  // SPIN
    }
}

static void *compact(void *unused) {
    pthread_setname_np(pthread_self(), "compactor");
    while (sem_wait(&is_wanted) == 0) {
        pthread_mutex_lock(&table_lock);
        sem_post(&is_held);
        usleep(150000);  // HOLDER
        pthread_mutex_unlock(&table_lock);
    }
    return unused;
}

__attribute__((noipa)) static void work(char order) {
    if (write(from_worker[1], &order, 1) != 1) _exit(1);
    usleep(order == 'h' ? 600000000 : 80000);  // WORKER
    if (write(from_worker[1], &order, 1) != 1) _exit(1);
}

static void ask_worker(char order, int answers) {
    if (write(to_worker[1], &order, 1) != 1) _exit(1);
    while (answers-- > 0) {
        if (read(from_worker[0], &order, 1) != 1) _exit(1);
    }
}

__attribute__((noipa)) static void handle(const char *request) {
    if (!strcmp(request, "spin")) checksum();
    if (!strcmp(request, "lock")) {
        sem_post(&is_wanted);
        sem_wait(&is_held);
        pthread_mutex_lock(&table_lock);  // WAITER
        pthread_mutex_unlock(&table_lock);
    }
    if (!strcmp(request, "plugin")) {
        int (*run)(void) = dlsym(dlopen("/app/libplugin.so", RTLD_NOW), "run_plugin");
        run();
    }
    if (!strcmp(request, "nap")) ask_worker('n', 2);
    if (!strcmp(request, "hang")) ask_worker('h', 1);
    if (!strcmp(request, "kill")) {
        kill(worker, SIGKILL);
        waitpid(worker, NULL, 0);
    }
}

int main(void) {
    if (pipe(to_worker) || pipe(from_worker)) return 1;
    worker = fork();
    if (worker == 0) {
        for (char order; read(to_worker[0], &order, 1) == 1;) work(order);
        return 1;
    }
    sem_init(&is_wanted, 0, 0);
    sem_init(&is_held, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, compact, NULL);
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN});
    setbuf(stdout, NULL);
    printf("%d %s\n", getpid(), gnu_get_libc_version());
    for (char line[64]; epoll_wait(poller, &(struct epoll_event){0}, 1, -1) == 1;) {
        if (!fgets(line, sizeof line, stdin)) return 0;
        line[strcspn(line, "\n")] = 0;
        handle(line);
        puts("done");
    }
    return 1;
}
