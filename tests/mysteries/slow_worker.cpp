// A request hands its work to another thread, and waits on a condition variable for the result.
// says: condition variable
#include "server.h"
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <thread>

static std::mutex job_lock;
static std::condition_variable &submitted = *new std::condition_variable, &finished = *new std::condition_variable;
static long job;
static volatile long result;

static void work() {
    for (;;) {
        std::unique_lock<std::mutex> guard(job_lock);
        submitted.wait(guard, [] { return job != 0; });
        long size = job;
        guard.unlock();
        for (long number = 1; number < size; number++) result = std::gcd(number, size);  // HOLDER
        guard.lock();
        job = 0;
        guard.unlock();
        finished.notify_one();
    }
}

__attribute__((noinline)) long handle(const char *path) {
    long answer = usual_work(path);
    std::unique_lock<std::mutex> guard(job_lock);
    job = is_odd(path) ? 2000003 : 2;
    submitted.notify_one();
    finished.wait(guard, [] { return job == 0; });  // CAUSE
    return answer;
}

int main() {
    std::thread(work).detach();
    return serve();
}
