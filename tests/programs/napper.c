// napper [MODE]: one request in a hundred naps. A mode first changes its user, its root or its folder, or has it go on.
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { NOBODY = 65534, EXTRA_GROUP = 4242 };

static volatile int sink;

__attribute__((noipa)) void handle(int request) {
    if (request % 100 == 99) {
        sink = usleep(50000); // NAP
    }
    sink++;
}

static void serve(void) {
    for (int request = 0; request < 300; request++) handle(request);
}

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    gid_t group = EXTRA_GROUP;
    if (strcmp(mode, "nobody") == 0 && (setgroups(1, &group) || setgid(NOBODY) || setuid(NOBODY))) return 1;
    if (strcmp(mode, "jailed") == 0 && (chroot("jail") || chdir("/"))) return 1;
    if (strcmp(mode, "moved") == 0 && chdir("elsewhere")) return 1;
    if (strcmp(mode, "attached") == 0) {
        puts("ready");
        fflush(stdout);
        for (;;) serve();
    }
    serve();
}
