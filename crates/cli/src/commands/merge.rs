//! `slowcall merge`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use slowcall_profile::Profile;

/// Combine the profiles of many runs or hosts
#[derive(Args)]
#[command(after_help = "Example:\n  slowcall merge web-*.json -o fleet.json")]
pub struct Merge {
    /// The profiles
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to save the result. The extension picks the format
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn merge(Merge { files, output }: Merge) -> Result<u8> {
    slowcall_profile::check_writable(&output)?;
    // The profiles are loaded one at a time, so that memory does not grow with their number.
    let mut unreadable = None;
    let loaded = files.iter().map_while(|file| match Profile::load(file) {
        Ok(profile) => Some((file.display().to_string(), profile)),
        Err(error) => {
            unreadable = Some(error);
            None
        }
    });
    let merged = Profile::merge(loaded);
    if let Some(error) = unreadable {
        return Err(error.into());
    }
    merged?.export(&output)?;
    Ok(0)
}
