// outliving WAY MICROSECONDS: ends at once, and leaves a descendant that calls `finish` after that long. If the time is
// `hold`, the descendant waits for the end of its input instead.
#define _GNU_SOURCE
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile int sink;

__attribute__((noipa)) void finish(void) {
    sink++;
}

static void delay(const char *time) {
    char byte;
    if (strcmp(time, "hold") == 0) {
        sink = read(0, &byte, 1);
    } else {
        usleep(atoi(time));
    }
}

static void go_on_in_child(void) {
    if (fork() != 0) {
        _exit(0);
    }
}

int main(int argc, char **argv) {
    char *way = argv[1];
    char *time = argv[2];
    if (strcmp(way, "daemon") == 0) {
        sink = daemon(1, 1);
    } else if (strcmp(way, "double-fork") == 0) {
        go_on_in_child();
        setsid();
        go_on_in_child();
        closefrom(1);
    } else if (strcmp(way, "exec-first") == 0) {
        go_on_in_child();
        execl(argv[0], argv[0], "daemon", time, NULL);
    } else if (strcmp(way, "exec-later") == 0) {
        go_on_in_child();
        delay(time);
        execl(argv[0], argv[0], "stay", "0", NULL);
    } else if (strcmp(way, "spawn") == 0) {
        char *arguments[] = {argv[0], "stay", time, NULL};
        return posix_spawn(NULL, argv[0], NULL, NULL, arguments, environ);
    }
    delay(time);
    finish();
    return 0;
}
