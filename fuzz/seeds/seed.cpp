// A little of everything that slowcall reads from symbols and DWARF, in a small file.
extern "C" int usleep(unsigned);

volatile int sink;

namespace shop {
enum class Kind { plain, rush };

struct Item {
    const char *name;
    unsigned count : 5;
    Kind kind;
    char code[4];
};

struct Order : Item {
    virtual int total(double rate) const;
    Order *next;
};

static inline void step(int amount) {
    sink = sink + amount;
}

int Order::total(double rate) const {
    step(count);
    return usleep(rate);
}

__attribute__((noinline)) static int scaled(const Item &item, int factor, bool unused) {
    return item.count * factor;
}
}

extern "C" int price(shop::Order *order, long discount) {
    auto cut = [&](int amount) { return amount - discount; };
    shop::step(discount);
    return cut(shop::scaled(*order, 3, true));
}
