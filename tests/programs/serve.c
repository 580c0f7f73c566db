// Calls `handle` for each line of input, and echoes the line. `spawn` runs a child that does one call.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) int handle(const char *line) {
    return usleep(atoi(line) * 1000) + 1000;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        return handle(argv[1]) != 1000;
    }
    char line[256];
    char command[4096];
    snprintf(command, sizeof command, "%s 0", argv[0]);
    setbuf(stdout, 0);
    printf("%d\n", getpid());
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        handle(line);
        if (!strcmp(line, "spawn")) {
            printf("%d ", system(command));
        }
        puts(line);
    }
}
