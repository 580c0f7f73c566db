//! With the feature `off` nothing is recorded, and without it the same code records.

#[slowcall::profile(describe = "{text}")]
fn length(text: &str) -> usize {
    slowcall::frame!("inner");
    text.len()
}

#[test]
fn frames_are_recorded_unless_they_are_compiled_away() {
    slowcall::global().enter("outer");
    assert_eq!(length("four"), 4);
    slowcall::global().leave();
    assert_eq!(slowcall::global().paths().len(), if cfg!(feature = "off") { 0 } else { 3 });
}
