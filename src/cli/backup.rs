//! `splitmap backup`, `restore` and `verify`.

#[derive(clap::Args)]
pub struct BackupFlags {}

pub fn backup(_flags: BackupFlags) -> anyhow::Result<()> {
    anyhow::bail!("this command is not available in this build")
}

#[derive(clap::Args)]
pub struct RestoreFlags {}

pub async fn restore(_flags: RestoreFlags) -> anyhow::Result<()> {
    anyhow::bail!("this command is not available in this build")
}

#[derive(clap::Args)]
pub struct VerifyFlags {}

pub async fn verify(_flags: VerifyFlags) -> anyhow::Result<()> {
    anyhow::bail!("this command is not available in this build")
}
