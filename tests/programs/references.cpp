// References to values, records and containers. references_other.cpp has the constructor of Job.
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "references.h"

#ifdef __clang__
#define KEPT __attribute__((noinline, weak))
#else
#define KEPT __attribute__((noipa))
#endif

struct Point {
    int x;
    double y;
};

struct Tagged {
    unsigned version : 3;
    unsigned flags : 9;
};

struct Request : Tagged {
    Request *next;
    std::string url;
    Point origin;
    union {
        long number;
        const char *word;
    };
};

struct Wide {
    int a, b, c, d, e, f, g;
};

struct Cache {
    std::mutex lock;
    std::string last_key;
    int hits;
};

struct Handle {
    void *inner;
};

volatile const void *sink;

template <class... Values> static inline __attribute__((always_inline)) void use(const Values &...values) {
    ((sink = &values), ...);
}

KEPT void take_scalars(const int &count, double &ratio, long &&moved) { use(count, ratio, moved); }
KEPT void take_records(const Request &request, Point &changed, Point &&moved) { use(request, changed, moved); }
KEPT void take_job(const Job &job) { use(job); }
KEPT void take_wide(const Wide &wide) { use(wide); }
KEPT void take_cache(Cache &cache) { use(cache); }
KEPT void take_handle(const Handle &handle) { use(handle); }
KEPT void take_wild(const Point &point, const std::string &text, const std::vector<Point> &points) {
    use(point, text, points);
}
KEPT void take_strings(const std::string &borrowed, std::string owned) { use(borrowed, owned); }

KEPT int take_many(const Wide &p, const Wide &q, const Wide &r, const Wide &s, int last) {
    use(p, q, r, s);
    return last + 1;
}

KEPT void take_containers(const std::vector<Point> &points, const std::map<int, int> &ordered,
                          const std::unordered_map<int, int> &hashed) {
    use(points, ordered, hashed);
}

int main() {
    double ratio = 0.5;
    take_scalars(7, ratio, -9);
    Point point = {3, 4.5};
    take_records({{5, 300}, nullptr, "/orders", {1, 2.5}, {8}}, point, {6, 7.5});
    take_job(Job(12));
    Wide wide = {1, 2, 3, 4, 5, 6, 7};
    take_wide(wide);
    take_many(wide, wide, wide, wide, 41);
    Cache cache = {{}, "key", 4};
    take_cache(cache);
    take_handle({&cache});
    take_containers(std::vector<Point>(5), {{1, 1}, {2, 2}}, {{1, 1}, {2, 2}, {3, 3}});

    char *volatile null = nullptr;
    char *volatile unmapped = reinterpret_cast<char *>(0x7000);
    for (char *wild : {null, unmapped}) {
        take_wild(*reinterpret_cast<Point *>(wild), *reinterpret_cast<std::string *>(wild),
                  *reinterpret_cast<std::vector<Point> *>(wild));
    }

    // libc++ keeps up to 22 characters in the string itself.
    for (const char *text : {"", " 7", "twenty-two letters: 22", "twenty-three letters:23"}) {
        take_strings(text, text);
    }
}
