/* slowcall: finds the slowest calls of your frames and of any native function.
 *
 * Any thread may call any function. A null pointer or a freed handle is never followed: the call does nothing, or
 * fails, and the misuse is counted in the global profiler's report. */
#ifndef SLOWCALL_H
#define SLOWCALL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum slowcall_status {
    SLOWCALL_OK = 0,
    SLOWCALL_CANNOT_HOOK = -1,
    SLOWCALL_ALREADY_INSTRUMENTED = -2,
    SLOWCALL_NOT_FOUND = -3,
    SLOWCALL_BAD_ARGUMENT = -4,
    SLOWCALL_SYSTEM_ERROR = -5
} slowcall_status;

/* The cause of this thread's last failure, and the way out. It lasts until the next failure. */
const char *slowcall_last_error(void);
/* Frees a report. */
void slowcall_free_text(char *text);

/* Frames: brackets that the program sets itself. Each thread has a stack of its own. */

typedef struct slowcall_frames slowcall_frames;

/* The profiler whose frames also appear under `slowcall run`. It is never freed. */
slowcall_frames *slowcall_global(void);
/* A profiler of at most `max_paths` rows, `_overflow` among them, and `max_depth` open frames (0 means 32). */
slowcall_frames *slowcall_frames_new(size_t max_paths, size_t max_depth);
void slowcall_frames_free(slowcall_frames *frames);

void slowcall_enter(slowcall_frames *frames, const char *name);
void slowcall_enter_bytes(slowcall_frames *frames, const char *name, size_t len);
void slowcall_leave(slowcall_frames *frames);
/* Writes at most `size` bytes, and returns the length of the whole text, as snprintf does. */
typedef int slowcall_describe(void *context, char *text, size_t size);
/* Leaves a frame. `describe` may be null, and runs only if the call is among the worst. */
void slowcall_leave_with(slowcall_frames *frames, int is_unwound, slowcall_describe *describe, void *context);

size_t slowcall_depth(slowcall_frames *frames);
void slowcall_reset(slowcall_frames *frames);
void slowcall_set_enabled(slowcall_frames *frames, int is_enabled);
/* Counts frames without reading a clock, so that only the sampler says where the time goes. */
void slowcall_set_sampling_only(slowcall_frames *frames, int is_on);
slowcall_status slowcall_start_sampling(slowcall_frames *frames, double seconds);
void slowcall_stop_sampling(slowcall_frames *frames);

/* Prints the tree on standard output. */
void slowcall_show(slowcall_frames *frames);
/* A report as "text", "json", "folded", "xml", "svg", "html", "speedscope" or "trace", or null. */
char *slowcall_frames_report(slowcall_frames *frames, const char *format);
/* Saves a report in the format that the extension stands for, or else as the JSON that `slowcall report` reads. */
slowcall_status slowcall_frames_save(slowcall_frames *frames, const char *path);

/* The Profiler: hooks on native functions of this process. Only on Linux with glibc, for x86-64 or aarch64. */

typedef struct slowcall_sampler slowcall_sampler;
typedef struct slowcall_profiler slowcall_profiler;

/* "wall", "cycles", "cpu", "user", "user:TID", "busy-cycles", "page-faults", "mallocs", "malloc-bytes" or
 * "calls:PATTERN". Null on failure. */
slowcall_sampler *slowcall_sampler_new(const char *name);
/* A sampler of your own. Its reading must never fall. It is called inside hooks, until its profilers are freed. */
slowcall_sampler *slowcall_sampler_custom(uint64_t (*sample)(void *context), void *context);
uint64_t slowcall_sample(slowcall_sampler *sampler);
/* A profiler that uses the sampler keeps it alive. */
void slowcall_sampler_free(slowcall_sampler *sampler);

/* Null on failure. */
slowcall_profiler *slowcall_profiler_new(void);
/* Ends its hooks, even with calls in flight. */
void slowcall_profiler_free(slowcall_profiler *profiler);
/* Profiles what a pattern matches. `describe` is a template such as "id={arg0:i64} key={arg1:str}", or null. */
slowcall_status slowcall_instrument(slowcall_profiler *profiler, const char *pattern, slowcall_sampler *sampler,
                                    const char *describe);
slowcall_status slowcall_instrument_address(slowcall_profiler *profiler, const void *function,
                                            slowcall_sampler *sampler, const char *describe);
/* As for frames. */
char *slowcall_profiler_report(slowcall_profiler *profiler, const char *format);
slowcall_status slowcall_profiler_save(slowcall_profiler *profiler, const char *path);

#ifdef __cplusplus
}

#include <exception>

namespace slowcall {

/* A frame that ends with its scope. One that an exception ends counts as unwound. */
class Scope {
public:
    explicit Scope(const char *name, slowcall_frames *frames = slowcall_global()) : frames_(frames) {
        slowcall_enter(frames, name);
    }
    ~Scope() { slowcall_leave_with(frames_, exceptions() > exceptions_, describe_, context_); }
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;

    /* `callable(char *text, size_t size)` works as slowcall_describe does, and must outlive the scope. */
    template <typename Callable> void describe(Callable &callable) {
        context_ = &callable;
        describe_ = [](void *context, char *text, size_t size) noexcept -> int {
            try {
                return (*static_cast<Callable *>(context))(text, size);
            } catch (...) {
                return -1;
            }
        };
    }

private:
    static int exceptions() {
#if __cplusplus >= 201703L
        return std::uncaught_exceptions();
#else
        return std::uncaught_exception();
#endif
    }

    slowcall_frames *frames_;
    int exceptions_ = exceptions();
    slowcall_describe *describe_ = nullptr;
    void *context_ = nullptr;
};

} // namespace slowcall
#endif

#endif
