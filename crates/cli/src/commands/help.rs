//! Shell completions and the manual page, from the definition of the commands.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_mangen::Man;

use crate::commands::arguments::Arguments;
use crate::shell::output;

/// Print completions for a shell
#[derive(Args)]
#[command(after_help = "Example:\n  slowcall completions bash > ~/.local/share/bash-completion/completions/slowcall")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn completions(Completions { shell }: Completions) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "slowcall", &mut script);
    output::print(script).map(|()| 0)
}

/// One page, with a section for each command.
pub fn manual() -> Result<u8> {
    let (mut command, mut page) = (Arguments::command().disable_help_subcommand(true), Vec::new());
    command.build();
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    for part in command.get_subcommands() {
        let (man, mut section) = (Man::new(part.clone()), Vec::new());
        man.render_description_section(&mut section)?;
        man.render_synopsis_section(&mut section)?;
        man.render_options_section(&mut section)?;
        let examples = part
            .get_after_help()
            .map(|text| format!(".PP\n.nf\n{}\n.fi\n", text.to_string().replace('\\', "\\e").replace('\'', "\\(aq")));
        let section = String::from_utf8(section)?.replace(".SH DESCRIPTION\n", "").replace(".SH", ".SS");
        page.extend(
            format!(".SH \"SLOWCALL {}\"\n{section}{}", part.get_name().to_uppercase(), examples.unwrap_or_default())
                .bytes(),
        );
    }
    output::print(page).map(|()| 0)
}
