// A coroutine's name stands for its body too, which runs each time that it is resumed.
// flags: -g -std=c++20
// builds: default O0 clang
// hook: Client::fetch
// calls: Client::fetch=3
// expect: function("Client::fetch")["max"] > 15e6
// expect: function("Client::fetch")["per_poll"]
// expect: "nlined" not in stderr
#include <coroutine>
#include <unistd.h>

struct Job {
    struct promise_type {
        Job get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend() {
            return {};
        }
        std::suspend_never final_suspend() noexcept {
            return {};
        }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

struct Client {
    Job fetch(int delay);
};

__attribute__((noipa)) Job Client::fetch(int delay) {
    co_await std::suspend_always();
    usleep(delay);
}

int main() {
    Client client;
    Job job = client.fetch(20000);
    job.handle.resume();
    job.handle.resume();
}
