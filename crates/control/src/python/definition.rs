//! The functions that a Python program has, whether or not they have run.

use slowcall_symbols::Pattern;

const MOST_SUGGESTIONS: usize = 4;

/// A Python function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Definition {
    /// Its module's name and its qualified name, with a dot between.
    pub name: String,
    /// The last part of its file's path.
    pub file: String,
}

impl Definition {
    /// Whether a pattern chooses it.
    pub fn matches(&self, pattern: &Pattern) -> bool {
        pattern.matches(&self.name, &self.file)
    }
}

/// Says that a pattern matches none of these functions, and what to try instead.
pub fn no_python_match(pattern: &Pattern, definitions: &[Definition]) -> String {
    let names = definitions.iter().map(|definition| definition.name.as_str());
    let near = pattern.nearest_names(names, MOST_SUGGESTIONS);
    let near: Vec<_> = near.iter().map(|name| format!("py:{name}")).collect();
    let suggestion = if near.is_empty() { String::new() } else { format!(" Did you mean {}?", near.join(", ")) };
    format!(
        "No Python function matches `{pattern}`.{suggestion} `slowcall list FILE.py` shows what can be hooked. A \
         function that is written in C takes its C name, without `py:`."
    )
}

#[cfg(test)]
mod tests {
    use slowcall_protocol::python::Name;

    use super::*;

    fn pay() -> Definition {
        Definition { name: "__main__.Cart.pay".into(), file: "shop.py".into() }
    }

    #[test]
    fn a_misspelt_name_gets_a_suggestion() {
        let message = no_python_match(&"py:Cart.pya".parse().unwrap(), &[pay()]);
        assert!(message.contains("Did you mean py:__main__.Cart.pay?"), "{message}");
    }

    #[test]
    fn the_agent_and_the_controller_agree_on_what_matches() {
        let pieces = ["", "*", "?", ".", "pay", "Cart", "shop", "ay", "[o-q]", "[!C]", "[]", "\\p", "__main__"];
        let pay = pay();
        for [a, b, c] in pieces.iter().flat_map(|a| pieces.iter().flat_map(move |b| pieces.map(|c| [*a, *b, c]))) {
            for text in ["", "@shop", "@s*.py", "@cart.py"].map(|file| format!("{a}{b}{c}{file}")) {
                let Ok(pattern) = format!("py:{text}").parse() else { continue };
                assert_eq!(Name { dotted: &pay.name, file: &pay.file }.matches(&text), pay.matches(&pattern), "{text}");
            }
        }
    }
}
