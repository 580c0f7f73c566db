// Arguments of many types, in registers and on the stack.
#include <string>
#include <string_view>

#ifdef __clang__
#define KEPT __attribute__((noinline, weak))
#else
#define KEPT __attribute__((noipa))
#endif

enum Mode { LAX, STRICT = -3 };

struct Header {
    unsigned version : 3;
    unsigned flags : 9;
};

struct Request : Header {
    Request *next;
    const char *url;
    char method[4];
};

struct Pair {
    long left;
    double right;
};

volatile double sink;

KEPT int scalars(const char *path, int rows, Mode mode, bool dry, double ratio, unsigned char level, float scale,
                 short delta, long seventh, int eighth) {
    sink = path[0] + rows + mode + dry + ratio + level + scale + delta + seventh + eighth;
    return -1;
}

KEPT bool texts(const std::string &name, Pair pair, std::string_view view, long after) {
    return sink = name.size() + pair.left + pair.right + view.size() + view[0] + after;
}

KEPT void handle(Request *request) {
    sink = request->url[0];
}

static __attribute__((noinline)) long cloned(long unused, long constant, long varying) {
    return sink = constant * varying + sink;
}

int main(int argc, char **) {
    scalars("a.csv", 90000, STRICT, true, 0.25, 200, 1.5f, -7, 1L << 40, -8);
    texts(std::string(30, 'n'), {4, 0.5}, std::string_view("viewed", 4), 12);
    Request request = {{5, 300}, &request, "/orders", {'P', 'O', 'S', 'T'}};
    handle(&request);
    for (long n = 0; n < argc; n++) {
        cloned(sink, 5, n + 41);
    }
}
