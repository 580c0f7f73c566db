// Eight threads that do nothing but allocate, load a library, make threads and throw. A line of input ends it.
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

static std::atomic<bool> is_done;

__attribute__((noipa)) int risky(int n) {
    if (n % 2) {
        throw std::runtime_error("odd");
    }
    return n;
}

static void work(int kind) {
    for (int n = 0; !is_done; n++) {
        if (kind == 0) {
            void *volatile block = std::malloc(n % 200000);
            std::free(block);
        }
        if (kind == 1) {
            dlclose(dlopen("libsqlite3.so.0", RTLD_NOW));
        }
        if (kind == 2) {
            std::thread([] {
                if (risky(2) != 2) {
                    std::abort();
                }
            }).join();
        }
        if (kind == 3) {
            try {
                if (risky(n) != n || n % 2) {
                    std::abort();
                }
            } catch (const std::runtime_error &) {
                if (n % 2 == 0) {
                    std::abort();
                }
            }
        }
    }
}

int main() {
    std::vector<std::thread> threads;
    for (int index = 0; index < 8; index++) {
        threads.emplace_back(work, index % 4);
    }
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
    is_done = true;
    for (auto &thread : threads) {
        thread.join();
    }
    std::puts("done");
}
