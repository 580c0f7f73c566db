// Starts children one at a time, each of which makes one call. With an argument, they exit inside another call.
#include <sys/wait.h>
#include <unistd.h>

volatile long sink;

__attribute__((noipa)) void key(long value) {
    sink = value;
}

__attribute__((noipa)) void finish(void) {
    _exit(0);
}

int main(int count, char **arguments) {
    for (int child = 0; child < 350; child++) {
        if (fork() == 0) {
            key(child % 7);
            if (count > 1) {
                finish();
            }
            _exit(0);
        }
        wait(NULL);
    }
}
