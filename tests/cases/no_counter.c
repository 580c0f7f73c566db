// A thread forbids itself the time-stamp counter while a hooked call is open. The threads that it makes inherit that.
// flags: -pthread
// hook: work forbid
// not-with: aarch64
// builds: default
// calls: work=400 forbid=1
// untimed: work forbid
// expect: function("work")["untimed_reasons"] == {"no_clock": 200}
// expect: function("forbid")["untimed_reasons"] == {"no_clock": 1}
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

__attribute__((noipa)) long work(long n) { return n * 3 + 1; }

__attribute__((noipa)) int forbid(void) { return prctl(PR_SET_TSC, PR_TSC_SIGSEGV) + 1; }

static void *work_often(void *unused) {
    for (int n = 0; n < 100; n++) {
        work(n);
    }
    return 0;
}

static void run_thread(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, 0, body, 0);
    pthread_join(thread, 0);
}

static void *forbid_and_work(void *unused) {
    work_often(0);
    printf("%d\n", forbid());
    work_often(0);
    run_thread(work_often);
    return 0;
}

int main(void) {
    run_thread(forbid_and_work);
    work_often(0);
}
