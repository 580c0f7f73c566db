// wakers MODE: a late call waits, while other threads or processes do things that may wake it.
#include "common.h"
#include <linux/futex.h>

static const char *mode;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static sem_t *work;
static int futex;
static volatile int is_done;

static int is(const char *name) {
    return strcmp(mode, name) == 0;
}

KEPT void handle(void) {
    if (is("readers")) {
        pthread_rwlock_wrlock(&table);
        is_done = 1;
        pthread_rwlock_unlock(&table);
    } else if (is("futex")) {
        syscall(SYS_futex, &futex, FUTEX_WAIT_BITSET, 0, NULL, NULL, 1);
    } else {
        sem_wait(work);
    }
}

static void *call_handle(void *unused) {
    handle();
    return NULL;
}

static void *read_often(void *unused) {
    pthread_setname_np(pthread_self(), "brief");
    for (int index = 0; index < 1000 && !is_done; index++) {
        pthread_rwlock_rdlock(&table);
        pthread_rwlock_unlock(&table);
        usleep(200);
    }
    return NULL;
}

static void read_for_long(void) {
    pthread_rwlock_rdlock(&table);
    pthread_t writer = start_thread(call_handle);
    start_thread(read_often);
    usleep(100000);
    pthread_rwlock_unlock(&table);
    pthread_join(writer, NULL);
    printf("%d\n", getpid());
}

// All but the last have the wrong bit, and leave the waiter asleep.
static void wake_often(void) {
    pthread_t waiter = start_thread(call_handle);
    usleep(300000);
    for (int index = 0; index < 3000; index++) {
        syscall(SYS_futex, &futex, FUTEX_WAKE_BITSET, 1, NULL, NULL, 2);
    }
    syscall(SYS_futex, &futex, FUTEX_WAKE_BITSET, 1, NULL, NULL, 1);
    pthread_join(waiter, NULL);
}

// The parent is the waker once, and then its child is.
static void post_before_and_after_fork(void) {
    pthread_t waiter = start_thread(call_handle);
    usleep(100000);
    sem_post(work);
    pthread_join(waiter, NULL);
    waiter = start_thread(call_handle);
    pid_t child = fork();
    if (child == 0) {
        usleep(500000);
        sem_post(work);
        usleep(100000);
        _exit(0);
    }
    pthread_join(waiter, NULL);
    wait(NULL);
    printf("%d\n", child);
}

static sem_t unawaited;

static void post(int number) {
    sem_post(&unawaited);
}

// A post that is noted goes deeper into its stack than one that is not.
static size_t stack_of_a_post(void) {
    static char stack[1 << 16];
    memset(stack, 1, sizeof stack);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = post, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    size_t unused = 0;
    while (stack[unused] == 1) {
        unused++;
    }
    return sizeof stack - unused;
}

static void outlive_slowcall(void) {
    sem_post(&unawaited);
    size_t plain = stack_of_a_post();
    start_thread(call_handle);
    while (stack_of_a_post() == plain) {
        usleep(1000);
    }
    printf("%zu\n", stack_of_a_post() - plain);
    fflush(stdout);
    long deadline = microseconds() + 10000000;
    while (stack_of_a_post() != plain && microseconds() < deadline) {
        usleep(1000);
    }
    puts(stack_of_a_post() == plain ? "plain" : "still noted");
}

int main(int count, char **arguments) {
    mode = arguments[1];
    work = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(work, 1, 0);
    sem_init(&unawaited, 0, 0);
    if (is("readers")) {
        read_for_long();
    } else if (is("futex")) {
        wake_often();
    } else if (is("fork")) {
        post_before_and_after_fork();
    } else {
        outlive_slowcall();
    }
}
