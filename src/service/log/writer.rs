//! A thread's writer to the log. Whatever waits at one moment is a batch, and one store call.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::change::create_stream;
use super::names::{Admitted, Names};
use super::recent::RecentLinks;
use super::secret::Secret;
use crate::facts::log::journal::{push_event, push_link};
use crate::facts::log::manifest::Seen;
use crate::metrics::METRICS;
use crate::model::event::{EventTime, TrackedEvent};
use crate::model::id::WriterId;
use crate::model::person::{Login, PersonSecret};
use crate::service::error::{Error, Result};
use crate::service::journals::{AppendError, Journals};
use crate::store::{Batch, Store, StoreError, Stream, StreamBatch};

/// Past about this many bytes of waiting rows, a thread refuses new ones.
const MOST_WAITING_BYTES: usize = 32 << 20;
/// A batch ends with the row that reaches about this many bytes.
const BATCH_BYTES: usize = 512 << 10;
/// A node keeps to one stream for this long, so that light traffic makes few blocks.
const BYTES_A_STREAM: usize = 1 << 20;
/// About what a waiting row takes without its properties.
const ROW_BYTES: usize = 400;

type Listener = Box<dyn Fn(&Login) + Send + Sync>;

/// An event, a link or both, and who waits for them.
struct Pending {
    link: Option<(Login, EventTime)>,
    event: Option<TrackedEvent>,
    reply: oneshot::Sender<Result<()>>,
}

impl Pending {
    fn bytes(&self) -> usize {
        let properties = self.event.iter().flat_map(|event| &event.properties);
        let sizes = properties.map(|pair| size_of_val(pair) + pair.0.len() + pair.1.len());
        ROW_BYTES + sizes.sum::<usize>()
    }

    fn answer(self, outcome: Result<()>) {
        // The caller may have stopped waiting.
        drop(self.reply.send(outcome));
    }
}

/// What a node's writers have in common.
pub struct Shared {
    store: Arc<dyn Store>,
    journals: Journals,
    secret: Arc<Secret>,
    names: Arc<Names>,
    recent: RecentLinks,
    listener: OnceLock<Listener>,
    cursor: Mutex<Cursor>,
}

/// Where the next batch goes.
struct Cursor {
    stream: Stream,
    bytes_in_stream: usize,
}

/// What a task that drains a queue numbers its batches with. It has one under way at a time.
struct Numbering {
    id: WriterId,
    sequence: u64,
}

struct Queue {
    waiting: VecDeque<Pending>,
    bytes: usize,
    /// One for each further task that may drain the queue.
    unused: Vec<Numbering>,
}

pub struct Writer {
    pub shared: Arc<Shared>,
    queue: Mutex<Queue>,
}

fn unavailable(cause: &str) -> Error {
    StoreError::Unavailable(cause.into()).into()
}

impl Writer {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        let numbering = |_| Numbering {
            id: WriterId::random(),
            sequence: 0,
        };
        let queue = Mutex::new(Queue {
            waiting: VecDeque::new(),
            bytes: 0,
            unused: (0..shared.store.batching().in_flight)
                .map(numbering)
                .collect(),
        });
        Arc::new(Self { shared, queue })
    }

    pub fn enqueue(
        self: &Arc<Self>,
        link: Option<(Login, EventTime)>,
        event: Option<TrackedEvent>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (reply, answer) = oneshot::channel();
        let link = link.filter(|(login, at)| self.shared.is_news(login, *at));
        let pending = Pending { link, event, reply };
        if pending.link.is_none() && pending.event.is_none() {
            pending.answer(Ok(()));
        } else {
            self.push(pending);
        }
        async move {
            let stopped = |_| Err(unavailable("the log's writer has stopped"));
            answer.await.unwrap_or_else(stopped)
        }
    }

    fn push(self: &Arc<Self>, pending: Pending) {
        let mut queue = self.queue.lock();
        if queue.bytes >= MOST_WAITING_BYTES {
            return pending.answer(Err(unavailable("too many events are waiting for it")));
        }
        queue.bytes += pending.bytes();
        // Behind other rows, it goes with the task that comes for those.
        if queue.waiting.is_empty()
            && let Some(numbering) = queue.unused.pop()
        {
            tokio::spawn(self.clone().drain(numbering));
        }
        queue.waiting.push_back(pending);
    }

    async fn drain(self: Arc<Self>, mut numbering: Numbering) {
        loop {
            let mut batch = {
                let mut queue = self.queue.lock();
                if queue.waiting.is_empty() {
                    return queue.unused.push(numbering);
                }
                queue.take_batch()
            };
            // Nobody was told that these would be recorded.
            batch.retain(|pending| !pending.reply.is_closed());
            let outcome = self.shared.write(&mut numbering, &mut batch).await;
            for pending in batch {
                pending.answer(outcome.clone());
            }
        }
    }
}

impl Shared {
    pub fn new(
        store: Arc<dyn Store>,
        journals: Journals,
        secret: Arc<Secret>,
        names: Arc<Names>,
    ) -> Self {
        Self {
            store,
            journals,
            secret,
            names,
            recent: RecentLinks::default(),
            listener: OnceLock::new(),
            cursor: Mutex::new(Cursor {
                stream: Stream::random(),
                bytes_in_stream: 0,
            }),
        }
    }

    pub fn set_listener(&self, listener: Listener) {
        assert!(self.listener.set(listener).is_ok(), "links have a listener");
    }

    fn is_news(&self, login: &Login, at: EventTime) -> bool {
        let stored = self.recent.time_of(login, self.names.known().version);
        login.anonymous != login.user && stored.is_none_or(|stored| at < stored)
    }

    /// Stores the batch, less the events whose names have no room, which it answers and takes out.
    async fn write(&self, numbering: &mut Numbering, batch: &mut Vec<Pending>) -> Result<()> {
        let secret = self.secret.get().await?;
        let admitted = self.admit(batch).await?;
        let links = earliest_links(batch);
        let entry = encode(&secret, &links, batch);
        if entry.is_empty() {
            return Ok(());
        }
        METRICS.batch_size.observe(batch.len() as f64);
        self.append(numbering, entry).await?;
        for (login, at) in links {
            let is_new = self.recent.time_of(login, admitted.version).is_none();
            self.recent.note(login, at, admitted.version);
            if is_new && let Some(listener) = self.listener.get() {
                listener(login);
            }
        }
        Ok(())
    }

    async fn admit(&self, batch: &mut Vec<Pending>) -> Result<Arc<Admitted>> {
        let mut wanted = Vec::with_capacity(batch.len());
        for event in batch.iter().filter_map(|pending| pending.event.as_ref()) {
            wanted.push((&event.name, Seen::from_public(event.public)));
        }
        let admitted = self.names.admit(&wanted).await?;
        let check = |pending: &Pending| {
            pending.event.as_ref().map_or(Ok(()), |event| {
                let parameter = if event.everywhere { "kpi" } else { "event" };
                admitted.check(parameter, &event.name)
            })
        };
        for pending in batch.extract_if(.., |pending| check(pending).is_err()) {
            let refusal = check(&pending).map_err(Error::from);
            pending.answer(refusal);
        }
        Ok(admitted)
    }

    /// After a failure the next batch goes to another stream, which may be on a server that works. The
    /// batch that failed is never sent there, since it may have been stored.
    async fn append(&self, numbering: &mut Numbering, entry: Vec<u8>) -> Result<()> {
        numbering.sequence += 1;
        let batch = StreamBatch {
            writer: numbering.id,
            sequence: numbering.sequence,
            entry,
        };
        let stream = self.cursor.lock().stream;
        let outcome = self.append_to(stream, &batch).await;
        let mut cursor = self.cursor.lock();
        // Another batch may have moved it on meanwhile.
        if cursor.stream == stream {
            cursor.bytes_in_stream += batch.entry.len();
            if outcome.is_err() || cursor.bytes_in_stream >= BYTES_A_STREAM {
                cursor.stream = stream.next();
                cursor.bytes_in_stream = 0;
            }
        }
        outcome
    }

    async fn append_to(&self, stream: Stream, batch: &StreamBatch) -> Result<()> {
        let bytes = batch.entry.len() as u64;
        match self.journals.wait_for_room(&stream.name(), bytes).await {
            Ok(()) => {}
            Err(AppendError::JournalFull) => return Err(unavailable("the log's journal is full")),
            Err(AppendError::Store(error)) => return Err(error.into()),
        }
        if self.store.append_to_stream(stream, batch).await? {
            return Ok(());
        }
        create_stream(&*self.store, stream).await?;
        if self.store.append_to_stream(stream, batch).await? {
            return Ok(());
        }
        Err(unavailable("a stream of the log cannot be created"))
    }
}

impl Queue {
    fn take_batch(&mut self) -> Vec<Pending> {
        let mut batch = Vec::with_capacity(self.waiting.len().min(Batch::MOST_STEPS));
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && batch.len() < Batch::MOST_STEPS
            && let Some(pending) = self.waiting.pop_front()
        {
            bytes += pending.bytes();
            batch.push(pending);
        }
        self.bytes -= bytes;
        batch
    }
}

fn earliest_links(batch: &[Pending]) -> HashMap<&Login, EventTime> {
    let mut links = HashMap::<_, EventTime>::default();
    for (login, at) in batch.iter().filter_map(|pending| pending.link.as_ref()) {
        let earliest = links.entry(login).or_insert(*at);
        *earliest = (*at).min(*earliest);
    }
    links
}

fn encode(secret: &PersonSecret, links: &HashMap<&Login, EventTime>, batch: &[Pending]) -> Vec<u8> {
    let mut entry = Vec::with_capacity(64 * batch.len());
    for (login, &at) in links {
        push_link(&mut entry, &login.link(secret, at));
    }
    for event in batch.iter().filter_map(|pending| pending.event.as_ref()) {
        let row = event.row(secret);
        push_event(&mut entry, &event.name, &row, &event.properties);
    }
    entry
}
