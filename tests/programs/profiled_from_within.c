// Profiles its own function with the C library, while another thread calls it, and saves the profile.
#include <pthread.h>
#include <semaphore.h>
#include <slowcall.h>
#include <unistd.h>

static sem_t may_start;

__attribute__((noipa)) long lookup(long id) { return id == 70 ? usleep(20000) : id; }

static void *serve(void *unused) {
    sem_wait(&may_start);
    for (long id = 0; id < 100; id++) lookup(id);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, serve, NULL);
    slowcall_profiler *profiler = slowcall_profiler_new();
    if (slowcall_instrument(profiler, "lookup", slowcall_sampler_new("wall"), "id={arg0:i64}")) return 1;
    sem_post(&may_start);
    pthread_join(thread, NULL);
    slowcall_enter(slowcall_global(), "nap");
    usleep(20000);
    slowcall_leave(slowcall_global());
    return slowcall_profiler_save(profiler, "hooks.json") || slowcall_frames_save(slowcall_global(), "frames.json");
}
