//! Shell-style wildcards: `*`, `?`, `[a-z]`, `[!a-z]`, and `\` to quote the next character.

use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    Literal(char),
    AnyOne,
    AnyRun,
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Glob {
    pub tokens: Vec<Token>,
}

impl Glob {
    /// Returns `None` if a `[` is never closed.
    pub fn parse(text: &str) -> Option<Self> {
        let mut tokens = Vec::new();
        let mut chars = text.chars();
        while let Some(next) = chars.next() {
            tokens.push(match next {
                '*' => Token::AnyRun,
                '?' => Token::AnyOne,
                '\\' => Token::Literal(chars.next().unwrap_or('\\')),
                // An empty class is useless, and `operator[]` is not.
                '[' if !chars.as_str().starts_with(']') => {
                    let (class, rest) = chars.as_str().split_once(']')?;
                    chars = rest.chars();
                    parse_class(class)
                }
                other => Token::Literal(other),
            });
        }
        Some(Self { tokens })
    }

    pub fn has_wildcards(&self) -> bool {
        self.tokens.iter().any(|token| !matches!(token, Token::Literal(_)))
    }

    /// Whether the whole of `text` matches. Only the latest `*` is ever retried, so the work is at most quadratic.
    pub fn matches(&self, mut text: &str) -> bool {
        let mut tokens = self.tokens.as_slice();
        let mut retry = None;
        loop {
            let mut chars = text.chars();
            match (tokens, chars.next()) {
                ([], None) | ([Token::AnyRun], _) => return true,
                ([Token::AnyRun, rest @ ..], _) => {
                    tokens = rest;
                    retry = Some((rest, text.chars()));
                }
                ([token, rest @ ..], Some(next)) if token.accepts(next) => (tokens, text) = (rest, chars.as_str()),
                _ => {
                    let Some((after_run, unclaimed)) = &mut retry else { return false };
                    if unclaimed.next().is_none() {
                        return false;
                    }
                    (tokens, text) = (*after_run, unclaimed.as_str());
                }
            }
        }
    }
}

impl Token {
    fn accepts(&self, next: char) -> bool {
        match self {
            Self::Literal(literal) => *literal == next,
            Self::AnyOne | Self::AnyRun => true,
            Self::Class { negated, ranges } => ranges.iter().any(|range| range.contains(&next)) != *negated,
        }
    }
}

fn parse_class(class: &str) -> Token {
    let members = class.strip_prefix(['!', '^']);
    let chars: Vec<char> = members.unwrap_or(class).chars().collect();
    let mut ranges = Vec::new();
    let mut rest = chars.as_slice();
    loop {
        let (range, tail) = match rest {
            [first, '-', last, tail @ ..] => (*first..=*last, tail),
            [only, tail @ ..] => (*only..=*only, tail),
            [] => return Token::Class { negated: members.is_some(), ranges },
        };
        ranges.push(range);
        rest = tail;
    }
}
