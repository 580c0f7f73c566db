// A jump through a pointer is a call that --depth can't follow. The jump of a `switch` is no call.
// builds: default clang fixed
// hook: by_argument by_field by_table by_switch
// options: --depth 1
// expect: function("by_argument")["unfollowed_calls"] == 1
// expect: function("by_field")["unfollowed_calls"] == 1
// expect: function("by_table")["unfollowed_calls"] == 1
// expect: not function("by_switch").get("unfollowed_calls")
typedef int (*Handler)(int);

struct Device {
    long id;
    Handler handler;
};

volatile int sink;

int twice(int key) {
    return 2 * key;
}

int thrice(int key) {
    return 3 * key;
}

Handler handlers[] = {twice, thrice};

__attribute__((noipa)) int by_argument(Handler handler, int key) {
    return handler(key + 1);
}

__attribute__((noipa)) int by_field(struct Device *device, int key) {
    return device->handler(key + 1);
}

__attribute__((noipa)) int by_table(int key) {
    return handlers[key](key + 1);
}

__attribute__((noipa)) void by_switch(int key) {
    switch (key) {
    case 0:
        sink += 3;
        break;
    case 1:
        sink *= 5;
        break;
    case 2:
        sink ^= 7;
        break;
    case 3:
        sink /= 9;
        break;
    case 4:
        sink <<= 2;
        break;
    case 5:
        sink |= 64;
        break;
    }
}

int main(void) {
    struct Device device = {1, thrice};
    by_switch(1);
    return by_argument(twice, 1) + by_field(&device, 1) + by_table(1) != 16;
}
