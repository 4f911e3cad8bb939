//! Work on an experiment's KPIs, which do not depend on each other.

use std::thread;

/// With fewer participants, threads cost more than they save.
const LARGE: u64 = 200_000;
const MOST_THREADS: usize = 8;

/// Maps the items in order, on several threads for an experiment of that many participants.
pub fn each_kpi<I: Send, T: Send>(
    participants: u64,
    kpis: &mut [I],
    work: impl Fn(&mut I) -> T + Sync,
) -> Vec<T> {
    let some = |kpis: &mut [I]| kpis.iter_mut().map(&work).collect::<Vec<_>>();
    if kpis.is_empty() || participants < LARGE {
        return some(kpis);
    }
    thread::scope(|scope| {
        let start = |share| {
            scope.spawn(|| {
                give_way();
                some(share)
            })
        };
        let threads: Vec<_> = kpis.chunks_mut(kpis.len().div_ceil(MOST_THREADS)).map(start).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Tracking sits in page loads, so it goes first. Only Linux keeps a priority for each thread.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_keep_the_order() {
        for (participants, kpis) in [(10, 3), (LARGE, 0), (LARGE, 1), (LARGE, 9), (LARGE, 100)] {
            let doubled = each_kpi(participants, &mut Vec::from_iter(0..kpis), |kpi| *kpi * 2);
            assert_eq!(doubled, Vec::from_iter((0..2 * kpis).step_by(2)));
        }
    }
}
