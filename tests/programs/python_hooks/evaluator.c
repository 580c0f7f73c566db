// Another tool's frame evaluator.
void *(*original)(void *thread, void *frame, int is_thrown);

void *evaluate(void *thread, void *frame, int is_thrown) { return original(thread, frame, is_thrown); }
