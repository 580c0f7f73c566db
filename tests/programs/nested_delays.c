// Delays that two chosen functions share: lookup sleeps inside three requests, and once when main calls it directly.
#include <unistd.h>

enum { REQUESTS = 400, WARM_UP = -1 };

static volatile int sink;

__attribute__((noipa)) void lookup(int key) {
    if (key == WARM_UP) usleep(30000); // WARM_UP
    if (key % 100 == 50 && key > 100) usleep(key * 300); // MISS
    sink++;
}

__attribute__((noipa)) void handle(int request) {
    lookup(request);
    sink++;
}

int main(void) {
    for (int request = 0; request < REQUESTS; request++) handle(request);
    lookup(WARM_UP);
    return 0;
}
