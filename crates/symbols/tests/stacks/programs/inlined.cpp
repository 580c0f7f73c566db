// `work` has inlined copies of functions with external and with internal linkage.
#include <algorithm>

static volatile int total;

struct Store {
    void compact(int amount) { total = total * amount; }
};

namespace shop {
namespace {
struct Cache {
    void touch(int amount);
};

void Cache::touch(int amount) { total = total + amount; }
}  // namespace
}  // namespace shop

extern "C" __attribute__((noinline, noclone, used)) void work(int *numbers, int count) {
    Store().compact(count);
    shop::Cache().touch(count);
    std::sort(numbers, numbers + count, [](int left, int right) { return left > right; });
}

int main() {}
