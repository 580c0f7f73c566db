// Each bad field costs an exception. The time is in the C++ runtime's unwinder.
#include "server.h"
#include <stdexcept>
#include <string>

__attribute__((noinline)) static long parse(const std::string &field) {
    try {
        return std::stol(field) + 1;  // CAUSE
    } catch (const std::invalid_argument &) {
        return 0;
    }
}

__attribute__((noinline)) long handle(const char *path) {
    long sum = usual_work(path);
    for (int field = 0; field < (is_odd(path) ? 50000 : 2); field++) sum += parse(is_odd(path) ? "n/a" : "7");
    return sum;
}

int main() { return serve(); }
