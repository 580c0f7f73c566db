// Uses the installed C library: frames, misuse, and the Profiler.
#include <slowcall.h>

#include <cassert>
#include <cstdio>
#include <cstring>

static uint64_t rows_read;

extern "C" __attribute__((noipa)) void scan(int rows) {
    rows_read += rows;
}

int main() {
    slowcall_frames *frames = slowcall_frames_new(64, 0);
    slowcall_frames *stale = slowcall_frames_new(64, 0);
    slowcall_enter(stale, "gone");
    slowcall_frames_free(stale);
    slowcall_leave(stale);
    slowcall_enter(nullptr, "nowhere");
    assert(slowcall_start_sampling(frames, 0) == SLOWCALL_BAD_ARGUMENT && std::strstr(slowcall_last_error(), "zero"));
    try {
        auto words = [](char *text, size_t size) {
            return std::snprintf(text, size, "id=%d", 7);
        };
        slowcall::Scope request("request", frames);
        request.describe(words);
        slowcall_enter(frames, nullptr);
        slowcall_leave(frames);
        assert(slowcall_depth(frames) == 1);
        throw 1;
    } catch (int) {
    }
    assert(slowcall_frames_save(frames, "frames.json") == SLOWCALL_OK);
    assert(slowcall_frames_save(slowcall_global(), "global.json") == SLOWCALL_OK);

    slowcall_profiler *profiler = slowcall_profiler_new();
    slowcall_sampler *rows =
        slowcall_sampler_custom([](void *count) { return *static_cast<uint64_t *>(count); }, &rows_read);
    assert(slowcall_instrument(profiler, "scan@embedder", rows, "rows={arg0:i32}") == SLOWCALL_OK);
    assert(slowcall_instrument_address(profiler, (void *)scan, rows, nullptr) == SLOWCALL_ALREADY_INSTRUMENTED);
    assert(slowcall_instrument_address(profiler, nullptr, rows, nullptr) == SLOWCALL_CANNOT_HOOK);
    assert(!slowcall_sampler_new("nonsense") && slowcall_sample(slowcall_sampler_new("cpu")) > 0);
    slowcall_sampler_free(rows);
    scan(3);
    scan(40);
    scan(5);
    char *xml = slowcall_profiler_report(profiler, "xml");
    std::puts(xml);
    slowcall_free_text(xml);
    slowcall_profiler_free(profiler);
}
