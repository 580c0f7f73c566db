// Built as a stripped library with its own unwinder, whose functions then have no names. Or as a program that calls it.
#include <cstdio>
#include <stdexcept>

#ifdef LIBRARY
__attribute__((noipa)) static void check(int n) {
    if (n % 2) {
        throw std::runtime_error("odd");
    }
}

extern "C" int work(int n) {
    try {
        check(n);
        return 0;
    } catch (const std::exception &) {
        return 1;
    }
}
#else
extern "C" int work(int n);

int main() {
    int caught = 0;
    for (int n = 0; n < 10; n++) {
        caught += work(n);
    }
    printf("%d\n", caught);
}
#endif
