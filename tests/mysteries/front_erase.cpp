// A queue is a vector, and each pop moves all the rest. The time is in the C library's copy.
#include "server.h"
#include <vector>

static long drain(std::vector<long> queue) {
    long sum = 0;
    while (!queue.empty()) {
        sum += queue.front();
        queue.erase(queue.begin());  // CAUSE
    }
    return sum;
}

__attribute__((noinline)) long handle(const char *path) {
    return usual_work(path) + drain(std::vector<long>(is_odd(path) ? 40000 : 4, 1));
}

int main() { return serve(); }
