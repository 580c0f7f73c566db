// enter PROGRAM...: what a container's runtime does once it has its namespaces. It stacks the folders `app` and `base`
// into a root, lets go of the old one, and executes the program there.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

static void check(long result, const char *step) {
    if (result != 0) {
        perror(step);
        exit(1);
    }
}

int main(int argc, char **argv) {
    check(mount("overlay", "root", "overlay", MS_RDONLY, "lowerdir=app:base"), "mounting the layers");
    check(chdir("root"), "entering the root");
    check(mount("proc", "proc", "proc", 0, NULL), "mounting /proc");
    check(syscall(SYS_pivot_root, ".", "."), "changing the root");
    check(umount2(".", MNT_DETACH), "dropping the old root");
    check(chdir("/"), "entering the new root");
    check(execv(argv[1], argv + 1), argv[1]);
}
