// Every way of making a child. Each works with an empty environment too, and sees nothing of the profiler in it.
// not-with: bullseye el8
// hook: work
// calls: work=812
// untimed: work
// expect: function("work")["untimed_reasons"] == {"vfork_child": 2}
// not-with: asan
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sum;

__attribute__((noipa)) long work(long n) {
    return sum += n * 31;
}

static void batch(int count) {
    while (count--) {
        work(count);
    }
}

static int borrow(void *unused) {
    work(1);
    return 0;
}

static int child(char **environment) {
    batch(100);
    while (*environment) {
        puts(*environment++);
    }
    int has_page_size = 0;
    for (Elf64_auxv_t *entry = (void *)(environment + 1); entry->a_type; entry++) {
        has_page_size |= entry->a_type == AT_PAGESZ;
    }
    printf("auxv %d, next descriptor %d\n", has_page_size, dup(0));
    return 0;
}

int main(int argc, char **argv, char **environment) {
    if (argc > 1) {
        return child(environment);
    }
    char *again[] = {argv[0], "again", 0};
    char *none[] = {0};
    char *some[] = {"A=1", "LD_PRELOAD=libm.so.6", 0};
    pid_t pid;
    setbuf(stdout, 0);
    batch(5);
    if (!_Fork()) {
        batch(100);
        _exit(0);
    }
    wait(0);
    if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) {
        batch(100);
        _exit(0);
    }
    wait(0);
    if (!vfork()) {
        work(1);
        execve(argv[0], again, none);
        _exit(1);
    }
    wait(0);
    clone(borrow, (char *)malloc(1 << 16) + (1 << 16), CLONE_VM | CLONE_VFORK | SIGCHLD, 0);
    wait(0);
    posix_spawn(&pid, argv[0], 0, 0, again, some);
    wait(0);
    if (!fork()) {
        fexecve(open(argv[0], O_RDONLY | O_CLOEXEC), again, none);
        _exit(1);
    }
    wait(0);
    if (!fork()) {
        execveat(AT_FDCWD, argv[0], again, some, 0);
        _exit(1);
    }
    wait(0);
    if (!fork()) {
        execve(argv[0], again, 0);
        _exit(1);
    }
    wait(0);
    execve("/etc/passwd", again, none);
    printf("errno %d\n", errno);
    execve(argv[0], again, (char **)8);
    printf("errno %d\n", errno);
    batch(5);
    return execve(argv[0], again, some);
}
