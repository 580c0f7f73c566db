//! Checks that the parts of a profile agree on which functions there are.

use std::collections::HashSet;

use crate::model::Profile;

/// The error says which row is wrong.
pub(crate) fn ids(profile: &Profile) -> Result<(), String> {
    let mut known = HashSet::with_capacity(profile.functions.len());
    if let Some(function) = profile.functions.iter().find(|function| !known.insert(function.id)) {
        return Err(format!("two functions have the id {}", function.id));
    }
    for (row, path) in profile.paths.iter().enumerate() {
        if path.path.is_empty() {
            return Err(format!("paths[{row}] has no names"));
        }
        if path.ids.len() != path.path.len() {
            return Err(format!("paths[{row}] does not have one id for each name"));
        }
        if let Some(id) = path.ids.iter().flatten().find(|id| !known.contains(id)) {
            return Err(format!("paths[{row}] uses the id {id}, which no function has"));
        }
    }
    for (row, thread) in profile.threads.iter().enumerate() {
        let mut ids = thread.functions.iter().flat_map(|share| [Some(share.id), share.dearest_child]).flatten();
        if let Some(id) = ids.find(|id| !known.contains(id)) {
            return Err(format!("threads[{row}] uses the id {id}, which no function has"));
        }
    }
    for (row, function) in profile.functions.iter().enumerate() {
        let mut ids = function.kept_calls().flat_map(|call| &call.children).filter_map(|child| child.id);
        if let Some(id) = ids.find(|id| !known.contains(id)) {
            return Err(format!("a call in functions[{row}] uses the id {id}, which no function has"));
        }
    }
    Ok(())
}
