//! `splitmap migrate`.

#[derive(clap::Args)]
pub struct Flags {}

pub async fn run(_flags: Flags) -> anyhow::Result<()> {
    anyhow::bail!("this command is not available in this build")
}
