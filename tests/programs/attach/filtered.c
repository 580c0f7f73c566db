// filtered NUMBER [COMMAND...]: a seccomp filter kills for that system call, and like a list of allowed calls, for any
// that does not exist. With a command, the call fails instead, and the command is executed.
#include "common.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 1000, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, atoi(argv[1]), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, argc > 2 ? SECCOMP_RET_ERRNO | EIO : SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
        return 3;
    }
    if (argc > 2) {
        return execv(argv[2], argv + 2);
    }
    say_ready();
    while (!is_over) {
        tick(1);
        usleep(1000);
    }
    write(1, "ended\n", 6);
}
