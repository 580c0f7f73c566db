// Arguments, an inlined function and a stack, for every way to store debug information.
#include <unistd.h>

volatile int sink;

namespace shop {
enum class Kind { plain, rush };

struct Order {
    int id;
    Kind kind;

    __attribute__((always_inline)) void note_visit() const {
        sink = sink + id;
    }
};

__attribute__((noinline)) int price(const Order *order, Kind kind, int count) {
    order->note_visit();
    usleep(1000);
    return order->id * count + (kind == order->kind);
}

__attribute__((always_inline)) inline int checkout(const Order *order, int count) {
    return price(order, order->kind, count) + 1; // the call of price
}
} // namespace shop

int main(int argc, char **) {
    shop::Order order = {6 + argc, argc ? shop::Kind::rush : shop::Kind::plain};
    return shop::checkout(&order, 2 + argc) != 23;
}
