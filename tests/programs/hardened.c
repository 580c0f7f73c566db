// hardened MODE: a service that waits in epoll_wait, and ends with 1 if that is ever interrupted. It answers each line
// of input: `fork` makes a child that keeps calling, and `hang` stays in `handle` for good.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noipa)) long tick(long n) {
    return n * 31 + 100000;
}

__attribute__((noipa)) int handle(const char *line) {
    return strcmp(line, "hang") ? 1000 : pause();
}

static void *keep_calling(void *_) {
    for (long n = 0;; n++) {
        if (usleep(1000) || tick(n) != n * 31 + 100000) {
            _exit(2);
        }
    }
}

static void forbid(int number) {
    struct sock_filter code[] = {
        {0x20}, {0x15, 0, 1, number}, {6, 0, 0, SECCOMP_RET_KILL_PROCESS}, {6, 0, 0, SECCOMP_RET_ALLOW}};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){4, code})) {
        _exit(3);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "mdwe") && prctl(65, 1, 0, 0, 0)) {
        return 3;
    }
    if (!strcmp(argv[1], "nobody") && getuid() == 0 && setuid(65534)) {
        return 3;
    }
    if (!strcmp(argv[1], "filtered")) {
        forbid(SYS_reboot);
    }
    if (!strcmp(argv[1], "no-memfd")) {
        forbid(SYS_memfd_create);
    }
    if (!strcmp(argv[1], "no-getrusage")) {
        forbid(SYS_getrusage);
    }
    pthread_t thread;
    pthread_create(&thread, 0, keep_calling, 0);
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN});
    setbuf(stdout, 0);
    puts("ready");
    for (char line[64]; epoll_wait(poller, &(struct epoll_event){0}, 1, -1) == 1;) {
        if (!fgets(line, sizeof line, stdin)) {
            return 0;
        }
        line[strcspn(line, "\n")] = 0;
        if (!strcmp(line, "exec")) {
            execlp("cat", "cat", NULL);
        }
        int child = strcmp(line, "fork") ? -1 : fork();
        if (child == 0) {
            close(1);
            close(2);
            prctl(PR_SET_PDEATHSIG, 9);
            keep_calling(0);
        }
        printf("%d\n", child > 0 ? child : handle(line));
    }
    return 1;
}
