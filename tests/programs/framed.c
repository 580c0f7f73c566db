// Sets frames around requests, of which one computes for long and one sleeps. With an argument, the last one hangs.
// It starts when its input ends or has a line.
#include <slowcall.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) static void crunch(void) {
    for (long step = 0; step < 100000000; step++) {
        sink += step;
    }
}

__attribute__((noipa)) static void doze(void) {
    usleep(100000);
    sink++;
}

__attribute__((noipa)) static void hang(void) {
    puts("hanging");
    fflush(stdout);
    for (;;) {
        pause();
    }
}

__attribute__((noipa)) static void handle(int id, int hangs) {
    slowcall_enter(slowcall_global(), "request");
    if (id == 100) {
        crunch();
    } else if (id == 200) {
        doze();
    } else if (id == 299 && hangs) {
        hang();
    }
    slowcall_leave(slowcall_global());
    sink++;
}

__attribute__((noipa)) static void serve(int hangs) {
    for (int id = 0; id < 300; id++) {
        handle(id, hangs);
    }
}

int main(int count, char **arguments) {
    puts("ready");
    fflush(stdout);
    getchar();
    serve(count > 1);
    return 0;
}
