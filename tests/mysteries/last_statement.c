// The slow call is the handler's last statement, so the handler jumps to it and leaves the stack.
#include "server.h"
#include <sys/syscall.h>
#include <time.h>

static const struct timespec back_off = {0, 60000000};

__attribute__((noinline)) long handle(const char *path) {
    long answer = usual_work(path);
    if (!is_odd(path)) return answer;
    return syscall(SYS_nanosleep, &back_off, NULL);  // CAUSE
}

int main(void) { return serve(); }
