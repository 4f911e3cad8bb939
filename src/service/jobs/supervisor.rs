//! Keeps jobs running, and knows which of them cannot.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

const PAUSE_BEFORE_RESTART: Duration = Duration::from_secs(1);
/// How long a restarted job must last to count as running, so that one which keeps failing stays down.
const PROBATION: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Supervisor {
    down: Arc<Mutex<BTreeSet<&'static str>>>,
}

impl Supervisor {
    /// Runs a job that should never end, and starts it again whenever it does.
    pub fn supervise<Job>(&self, name: &'static str, start: impl Fn() -> Job + Send + 'static)
    where
        Job: Future<Output = ()> + Send + 'static,
    {
        let down = self.down.clone();
        tokio::spawn(async move {
            loop {
                let mut job = tokio::spawn(start());
                let ending = match timeout(PROBATION, &mut job).await {
                    Ok(ending) => ending,
                    Err(_) => {
                        down.lock().remove(name);
                        job.await
                    }
                };
                let cause = match ending {
                    // The process is stopping.
                    Err(error) if error.is_cancelled() => return,
                    Err(panic) => panic.to_string(),
                    Ok(()) => "it ended".into(),
                };
                down.lock().insert(name);
                tracing::error!(job = name, %cause, "a job stopped, and will be restarted");
                sleep(PAUSE_BEFORE_RESTART).await;
            }
        });
    }

    /// The name of a job that cannot run, if there is one.
    pub fn failing(&self) -> Option<&'static str> {
        self.down.lock().first().copied()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    async fn until(condition: impl Fn() -> bool) {
        while !condition() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    #[tokio::test]
    async fn a_job_that_panics_is_restarted_and_counts_as_failing_until_it_has_lasted() {
        let supervisor = Supervisor::default();
        let starts = Arc::new(AtomicU32::new(0));
        let counter = starts.clone();
        supervisor.supervise("healthy", std::future::pending);
        supervisor.supervise("fragile", move || {
            let earlier = counter.fetch_add(1, Ordering::SeqCst);
            async move {
                assert!(earlier >= 2, "a planned failure");
                std::future::pending().await
            }
        });
        assert_eq!(supervisor.failing(), None);

        until(|| starts.load(Ordering::SeqCst) == 2).await;
        assert_eq!(supervisor.failing(), Some("fragile"));

        until(|| supervisor.failing().is_none()).await;
        assert_eq!(starts.load(Ordering::SeqCst), 3);
    }
}
