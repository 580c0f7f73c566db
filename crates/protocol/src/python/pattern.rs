//! Matches a pattern as it was written, since the agent meets functions that no controller has seen.

/// A Python function, as patterns see it.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    /// Its module's name and its qualified name, with a dot between.
    pub dotted: &'a str,
    /// The last part of its file's path.
    pub file: &'a str,
}

impl Name<'_> {
    /// Whether `GLOB` or `GLOB@FILE` matches. Leading parts of the name may be left off, and a script's module goes by
    /// its file's name too.
    pub fn matches(&self, pattern: &str) -> bool {
        let stem = self.file.strip_suffix(".py").unwrap_or(self.file);
        let (glob, file) = split_at(pattern, '@').unwrap_or((pattern, "*"));
        let glob = if glob.is_empty() { "*" } else { glob };
        if !matches(file, self.file.chars()) && !matches(file, stem.chars()) {
            return false;
        }
        let tails = core::iter::successors(Some(self.dotted), |name| Some(split_at(name, '.')?.1));
        let in_script = self.dotted.strip_prefix("__main__").filter(|rest| rest.starts_with('.'));
        // Otherwise `_*` would match all of a script.
        let is_module_hidden = in_script.is_some() && !glob.starts_with("__main__");
        tails.skip(is_module_hidden.into()).any(|tail| matches(glob, tail.chars()))
            || in_script.is_some_and(|rest| matches(glob, stem.chars().chain(rest.chars())))
    }
}

/// As `str::split_once`, for an ASCII character, with no code that could panic.
fn split_at(text: &str, mark: char) -> Option<(&str, &str)> {
    let at = text.bytes().position(|byte| char::from(byte) == mark)?;
    Some((text.get(..at)?, text.get(at + 1..)?))
}

/// Only the latest `*` is ever retried, so the work is at most quadratic.
fn matches(mut glob: &str, mut text: impl Iterator<Item = char> + Clone) -> bool {
    let mut retry = None;
    loop {
        if let Some(rest) = glob.strip_prefix('*') {
            glob = rest;
            retry = Some((rest, text.clone()));
            continue;
        }
        let Some(next) = text.next() else { return glob.is_empty() };
        if let Some(rest) = after_accepting(glob, next) {
            glob = rest;
            continue;
        }
        let Some((after_run, unclaimed)) = &mut retry else { return false };
        unclaimed.next();
        glob = after_run;
        text = unclaimed.clone();
    }
}

/// The rest of a glob whose first token accepts `next`.
fn after_accepting(glob: &str, next: char) -> Option<&str> {
    let mut chars = glob.chars();
    let accepts = match chars.next()? {
        '?' => true,
        '\\' => chars.next().unwrap_or('\\') == next,
        '[' if !chars.as_str().starts_with(']') => {
            let (class, rest) = split_at(chars.as_str(), ']')?;
            chars = rest.chars();
            is_in_class(class, next)
        }
        literal => literal == next,
    };
    accepts.then_some(chars.as_str())
}

fn is_in_class(class: &str, wanted: char) -> bool {
    let negated = class.strip_prefix(['!', '^']);
    let mut members = negated.unwrap_or(class).chars();
    while let Some(first) = members.next() {
        let mut ahead = members.clone();
        let mut last = first;
        if let (Some('-'), Some(end)) = (ahead.next(), ahead.next()) {
            last = end;
            members = ahead;
        }
        if (first..=last).contains(&wanted) {
            return negated.is_none();
        }
    }
    negated.is_some()
}

#[cfg(test)]
mod tests {
    use super::Name;

    const PAY: Name = Name { dotted: "shop.cart.Cart.pay", file: "cart.py" };

    #[test]
    fn leading_parts_may_be_left_off() {
        assert_eq!(["pay", "Cart.pay", "shop.cart.Cart.pay"].map(|pattern| PAY.matches(pattern)), [true; 3]);
    }

    #[test]
    fn a_part_is_matched_whole() {
        assert_eq!(["ay", "art.pay", "Cart", "shop.pay"].map(|pattern| PAY.matches(pattern)), [false; 4]);
    }

    #[test]
    fn wildcards_and_classes_work_as_in_the_shell() {
        let patterns = ["shop.*", "p?y", "[o-q]ay", "[!p]ay", "*.*.*.*.*"];
        assert_eq!(patterns.map(|pattern| PAY.matches(pattern)), [true, true, true, false, false]);
    }

    #[test]
    fn a_file_narrows_a_pattern() {
        assert_eq!(["pay@cart.py", "@cart", "pay@shop.py"].map(|pattern| PAY.matches(pattern)), [true, true, false]);
    }

    #[test]
    fn a_scripts_functions_do_not_pass_for_private_ones() {
        assert!(!Name { dotted: "__main__.handle", file: "app.py" }.matches("_*"));
    }

    #[test]
    fn a_script_goes_by_its_files_name_too() {
        assert!(Name { dotted: "__main__.handle", file: "app.py" }.matches("app.handle"));
    }
}
