//! Shell completions and the manual page, from the definition of the commands.

use anyhow::Result;
use clap::{Args, Command};
use clap_mangen::Man;

use crate::shell::output;

/// Print completions for a shell
#[derive(Args)]
#[command(after_help = "Example:\n  slowcall completions bash > ~/.local/share/bash-completion/completions/slowcall")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn completions(Completions { shell }: Completions, mut definition: Command) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition, "slowcall", &mut script);
    output::print(script)?;
    Ok(0)
}

/// Prints one page, with a section for each command.
pub fn manual(definition: Command) -> Result<u8> {
    let mut definition = definition.disable_help_subcommand(true);
    definition.build();
    let mut page = Vec::new();
    let whole = Man::new(definition.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    for command in definition.get_subcommands() {
        page.extend(section(command)?.bytes());
    }
    output::print(page)?;
    Ok(0)
}

/// A command's own page, with its sections lowered to subsections.
fn section(command: &Command) -> Result<String> {
    let man = Man::new(command.clone());
    let mut page = Vec::new();
    man.render_description_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    let body = String::from_utf8(page)?.replace(".SH DESCRIPTION\n", "").replace(".SH", ".SS");
    let examples = command.get_after_help().map(|text| verbatim(&text.to_string())).unwrap_or_default();
    Ok(format!(".SH \"SLOWCALL {}\"\n{body}{examples}", command.get_name().to_uppercase()))
}

/// A paragraph of roff whose text can be pasted into a shell.
fn verbatim(text: &str) -> String {
    let escaped = text.replace('\\', "\\e").replace('\'', "\\(aq");
    format!(".PP\n.nf\n{escaped}\n.fi\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_keeps_its_quotes_and_backslashes() {
        assert_eq!(verbatim(r"'a\b'"), ".PP\n.nf\n\\(aqa\\eb\\(aq\n.fi\n");
    }
}
