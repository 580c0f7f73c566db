// Static functions whose results and arguments an optimiser may drop, fold or move.
#define KEEP __attribute__((noinline)) static

volatile int sink;
volatile double real_sink;

KEEP int unused_result(int key) {
    sink += key;
    return 5;
}

KEEP int constant_result(int key) {
    sink += key;
    return 7;
}

KEEP double unused_real(double key) {
    real_sink += key;
    return key * 2;
}

KEEP int used_result(int key) {
    int total = sink + key;
    sink = total;
    return total;
}

KEEP int unused_argument(int ignored, int key) {
    sink += key;
    return key + 1;
}

KEEP int constant_argument(int factor, int key) {
    sink += key;
    return key * factor;
}

KEEP int promoted_argument(const int *pointer, int key) {
    int total = *pointer + key;
    sink += key;
    return total;
}

int main(int argc, char **argv) {
    int key = 40 + argc;
    int local = 2 * argc;
    sink = used_result(key) + 1;
    unused_result(key);
    sink = constant_result(key);
    unused_real(key);
    sink = unused_argument(argc + 8, key);
    sink = constant_argument(3, key);
    sink = promoted_argument(&local, key);
    return 0;
}
