//! Finds the functions in a Python source file, by its `def` and `class` lines and their indentation.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Definition;

const LONGEST_SOURCE: u64 = 16 << 20;

/// The functions that a file defines, as they are named when it runs as `module`.
pub fn definitions_in_file(module: &str, path: &Path) -> io::Result<Vec<Definition>> {
    // A pipe would have to be waited for.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut source = Vec::new();
    File::open(path)?.take(LONGEST_SOURCE).read_to_end(&mut source)?;
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let names = qualified_names(&String::from_utf8_lossy(&source)).into_iter();
    Ok(names.map(|name| Definition { name: format!("{module}.{name}"), file: file.to_string() }).collect())
}

fn qualified_names(source: &str) -> Vec<String> {
    /// Python's own limit.
    const DEEPEST: usize = 100;
    let mut names = Vec::new();
    // The indentation of each enclosing definition, and what the names inside it start with.
    let mut scopes: Vec<(usize, String)> = Vec::new();
    for line in statements(source.trim_start_matches('\u{feff}')).lines().filter(|line| !line.trim().is_empty()) {
        let indentation = line.len() - line.trim_start().len();
        scopes.retain(|&(outer, _)| outer < indentation);
        let mut words = line.split_whitespace().skip_while(|&word| word == "async");
        let (Some(keyword @ ("def" | "class")), Some(rest)) = (words.next(), words.next()) else { continue };
        let name = rest.split(['(', '[', ':']).next().unwrap_or_default();
        let name = format!("{}{name}", scopes.last().map_or("", |(_, prefix)| prefix));
        if scopes.len() < DEEPEST {
            scopes.push((indentation, format!("{name}{}", if keyword == "def" { ".<locals>." } else { "." })));
        }
        if keyword == "def" {
            names.push(name);
        }
    }
    names
}

/// The source with one statement to a line, and without comments or the contents of strings.
fn statements(mut source: &str) -> String {
    let mut kept = String::new();
    let mut brackets = 0usize;
    while let Some(next) = source.chars().next() {
        let rest = &source[next.len_utf8()..];
        source = match next {
            '#' => rest.find('\n').map_or("", |end| &rest[end..]),
            '"' | '\'' => {
                kept.push('"');
                after_string(source)
            }
            '\\' => rest.trim_start(),
            '\n' if brackets > 0 => rest,
            _ => {
                match next {
                    '(' | '[' | '{' => brackets += 1,
                    ')' | ']' | '}' => brackets = brackets.saturating_sub(1),
                    _ => {}
                }
                kept.push(next);
                rest
            }
        };
    }
    kept
}

/// What follows the string that `source` starts with.
fn after_string(source: &str) -> &str {
    let is_long = source.starts_with(r#"""""#) || source.starts_with("'''");
    let (quotes, contents) = source.split_at(if is_long { 3 } else { 1 });
    let mut characters = contents.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '\n' if !is_long => return &contents[at..],
            _ if contents[at..].starts_with(quotes) => return &contents[at + quotes.len()..],
            _ => {}
        }
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::qualified_names;

    #[test]
    fn names_are_qualified_as_python_does_it() {
        let source =
            "class Cart:\n  async def pay(self):\n    def check(): pass\n\n  def add[T](): pass\ndef main(): 1";
        assert_eq!(qualified_names(source), ["Cart.pay", "Cart.pay.<locals>.check", "Cart.add", "main"]);
    }

    #[test]
    fn strings_and_comments_define_nothing() {
        assert_eq!(qualified_names("'''\ndef a(): \\'''\n'''\n# def b(\ndef c(x='('): pass\ndef d(): 1"), ["c", "d"]);
    }

    #[test]
    fn a_continued_line_ends_no_scope() {
        assert_eq!(qualified_names("class A:\n  x = (\n1)\n  y = \\\n2\n  def f(): pass"), ["A.f"]);
    }
}
