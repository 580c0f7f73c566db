// A usual call takes the lock once, at once. Ten calls retry many times and wait, which must spoil neither figure.
// builds: default
// hook: store lock
// expect: worst("store")["children"][0]["usual_total"] < 10 * function("store")["p50"]
// expect: worst("store")["children"][0]["usual_calls"] == 1
#include <unistd.h>

volatile long sink;

__attribute__((noipa)) void lock(int is_held) {
    sink += is_held ? usleep(50) : 1;
}

__attribute__((noipa)) void store(int is_contended) {
    for (int retry = 0; is_contended && retry < 200; retry++) {
        lock(1);
    }
    lock(0);
    sink++;
}

int main(void) {
    for (int call = 0; call < 3000; call++) {
        store(call % 300 == 0);
    }
}
