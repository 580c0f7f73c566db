// The child of pidfd_spawnp borrows its parent's memory too. Before glibc 2.39 posix_spawnp stands in for it.
// hook: dup2 work
// builds: default
// not-with: bullseye el8
// calls: dup2=1 work=1
// untimed: dup2
// expect: function("dup2")["untimed_reasons"] == {"vfork_child": 1}
#define _GNU_SOURCE
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) int work(int n) { return n * 3 + 1; }

int main(void) {
    __typeof__(posix_spawnp) *spawn = dlsym(RTLD_DEFAULT, "pidfd_spawnp") ?: (void *)posix_spawnp;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, 1, 9);
    int child;
    printf("%d\n", spawn(&child, "true", &actions, 0, (char *[]){"true", 0}, environ));
    wait(0);
    printf("%d\n", work(1));
}
