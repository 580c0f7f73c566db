//! The source lines that an explanation names.

use super::cause::{Finding, Line};

/// Each line once, the most to blame first. A wait's own line comes before that of the thread that it waited for.
pub(super) fn named_by<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Line> {
    let mut lines = Vec::new();
    for finding in findings {
        let meanwhile = finding.blocker.as_ref().and_then(|blocker| blocker.meanwhile.as_ref());
        for code in [Some(finding), meanwhile].into_iter().flatten().filter_map(|finding| finding.code.as_ref()) {
            let caller = code.called_from.as_ref().map(|(_, line)| line);
            for line in code.lines.iter().chain(caller) {
                if !lines.contains(line) {
                    lines.push(line.clone());
                }
            }
        }
    }
    lines
}
