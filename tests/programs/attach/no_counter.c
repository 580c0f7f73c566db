// The only thread has forbidden itself the time-stamp counter.
#include "common.h"
#include <sys/prctl.h>

int main(void) {
    if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV)) {
        return 3;
    }
    say_ready();
    while (!is_over) {
        tick(1);
        usleep(1000);
    }
    puts("ended");
}
