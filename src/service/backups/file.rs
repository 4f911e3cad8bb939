//! The envelope of a backup: a header, frames, and a SHA-256 of both. docs/backup.md specifies it.

use std::io::{self, BufRead, Read, Seek, Take};

use sha2::{Digest, Sha256};

const MAGIC: &[u8; 16] = b"splitmap-backup\n";
/// The backup format that this release writes. It also reads format 1, which has the same frames.
const FORMAT: u32 = 2;
const HEADER_BYTES: u64 = 20;
const SEAL_BYTES: u64 = 32;

pub type Result<T> = std::result::Result<T, Unreadable>;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a Splitmap backup; decompress it first if it is a compressed one")]
    Foreign,
    #[error(
        "it has format {0}, and this release of Splitmap reads format {FORMAT}; upgrade Splitmap"
    )]
    Newer(u32),
    #[error("it is truncated or damaged: its checksum does not match")]
    Checksum,
    /// The checksum matches, so the file was written this way.
    #[error("its contents are not valid: {0}")]
    Contents(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn invalid(cause: impl ToString) -> Unreadable {
    Unreadable::Contents(cause.to_string())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Starts an experiment. One that has not reached its `Done` by then is void.
    Head = b'E',
    History = b'H',
    Block = b'B',
    Clients = b'C',
    Aliases = b'A',
    Done = b'D',
    /// Says why an experiment is not in the file.
    LeftOut = b'X',
    /// A document that belongs to no experiment.
    Document = b'O',
    /// Starts a partition of the event log. It has blocks and a `Done`, as an experiment has.
    Partition = b'P',
}

impl Kind {
    const ALL: [Self; 9] = [
        Self::Head,
        Self::History,
        Self::Block,
        Self::Clients,
        Self::Aliases,
        Self::Done,
        Self::LeftOut,
        Self::Document,
        Self::Partition,
    ];
}

/// Makes the file piece by piece.
pub struct Writer {
    pending: Vec<u8>,
    digest: Sha256,
}

impl Default for Writer {
    fn default() -> Self {
        Self {
            pending: [&MAGIC[..], &FORMAT.to_le_bytes()].concat(),
            digest: Sha256::new(),
        }
    }
}

impl Writer {
    pub fn frame(&mut self, kind: Kind, payload: &[u8]) {
        self.pending.push(kind as u8);
        self.pending.extend((payload.len() as u32).to_le_bytes());
        self.pending.extend(payload);
    }

    /// The file's next piece, once it has that many bytes.
    pub fn take(&mut self, least: usize) -> Option<Vec<u8>> {
        (self.pending.len() >= least).then(|| {
            self.digest.update(&self.pending);
            std::mem::take(&mut self.pending)
        })
    }

    /// The last piece.
    pub fn seal(mut self) -> Vec<u8> {
        self.pending
            .extend(self.digest.chain_update(&self.pending).finalize());
        self.pending
    }
}

/// The frames of a file whose checksum matches.
pub struct Frames<R> {
    rest: Take<R>,
    bytes: u64,
}

impl<R: BufRead + Seek> Frames<R> {
    /// Reads the whole file to check it.
    pub fn open(mut file: R) -> Result<Self> {
        let mut header = Vec::new();
        file.by_ref().take(HEADER_BYTES).read_to_end(&mut header)?;
        if header
            .iter()
            .zip(MAGIC)
            .any(|(found, magic)| found != magic)
        {
            return Err(Unreadable::Foreign);
        }
        let format = header
            .get(MAGIC.len()..)
            .and_then(|format| format.try_into().ok());
        match u32::from_le_bytes(format.ok_or(Unreadable::Checksum)?) {
            1..=FORMAT => {}
            0 => return Err(Unreadable::Foreign),
            newer => return Err(Unreadable::Newer(newer)),
        }

        let length = file.seek(io::SeekFrom::End(0))?;
        let bytes = length
            .checked_sub(HEADER_BYTES + SEAL_BYTES)
            .ok_or(Unreadable::Checksum)?;
        let mut frames = Self {
            rest: file.take(0),
            bytes,
        };
        frames.rewind()?;
        let mut digest = Sha256::new_with_prefix(header);
        while let piece @ [_, ..] = frames.rest.fill_buf()? {
            let read = piece.len();
            digest.update(piece);
            frames.rest.consume(read);
        }
        let mut seal = [0; SEAL_BYTES as usize];
        frames.rest.get_mut().read_exact(&mut seal)?;
        if digest.finalize()[..] != seal {
            return Err(Unreadable::Checksum);
        }
        frames.rewind()?;
        Ok(frames)
    }

    pub fn rewind(&mut self) -> Result<()> {
        self.rest
            .get_mut()
            .seek(io::SeekFrom::Start(HEADER_BYTES))?;
        self.rest.set_limit(self.bytes);
        Ok(())
    }

    pub fn read(&mut self) -> Result<Option<(Kind, Vec<u8>)>> {
        if self.rest.limit() == 0 {
            return Ok(None);
        }
        let mut prefix = [0; 5];
        self.rest.read_exact(&mut prefix)?;
        let [tag, length @ ..] = prefix;
        let kind = Kind::ALL.into_iter().find(|&kind| kind as u8 == tag);
        let length = u32::from_le_bytes(length);
        let kind = kind.filter(|_| u64::from(length) <= self.rest.limit());
        let kind = kind.ok_or_else(|| invalid("a frame has an unknown kind or passes the end"))?;
        let mut payload = vec![0; length as usize];
        self.rest.read_exact(&mut payload)?;
        Ok(Some((kind, payload)))
    }
}
