#include "references.h"

namespace other {
// A namesake, whose definition comes first.
struct Job {
    long wrong;
} job;
} // namespace other

Job::Job(int id) : id(id) {}
Job::~Job() {}
