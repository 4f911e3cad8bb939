//! Faults that pass: a full, stalled or failing disk, and a lack of file descriptors.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::simulated::{Disk, Fault};
use super::size;
use crate::backup::run::{run, run_on};
use crate::support::server::totals;
use crate::support::{Backend, Server, Store, eventually};

fn new_disk() -> Disk {
    Disk::under(Store::new(Backend::Embedded))
}

fn statuses(server: &Server) -> [u16; 2] {
    [&server.tracking, &server.dashboard].map(|port| port.get("/_status").status)
}

fn sum(server: &Server) -> f64 {
    totals(&server.report("x", ""), "_default").sum
}

/// Ada pays 1 until she is refused. Gives how often she paid.
fn pay_until_refused(server: &Server) -> f64 {
    let mut answers = (0..10_000)
        .map(|_| server.try_convert("x", "ada", "&value=1"))
        .enumerate();
    let (paid, refusal) = answers.find(|(_, answer)| answer.status != 200).unwrap();
    assert_eq!(refusal.status, 503);
    paid as f64
}

/// Writes about 200 KB a call, until one is refused.
fn edit_until_refused(server: &Server) {
    let edit = |number: u32| {
        let description = format!("{number:04}").repeat(16_000);
        server
            .api(
                "PATCH",
                "/experiments/big",
                &json!({ "description": description }),
            )
            .status
    };
    assert_eq!((0..500).map(edit).find(|&status| status != 200), Some(503));
}

fn restored(server: &Server) -> Server {
    let scratch = TempDir::new().unwrap();
    let file = scratch.path().join("saved").display().to_string();
    run(&["backup", &file, "--url", &server.dashboard.url]).ok();
    let store = Store::new(Backend::Embedded);
    run_on(&store, &["restore", &file]).ok();
    Server::on(store.into(), &[], &[])
}

#[test]
fn a_full_disk_stops_writes_but_not_backups_or_a_start_and_writes_resume_with_space() {
    let disk = new_disk();
    let mut server = disk.serve(&[]);
    server.participate("x", "ada", "");
    disk.begin(Fault::Full);
    let paid = pay_until_refused(&server);

    for _ in 0..2 {
        assert_eq!(statuses(&server), [503, 503]);
        assert_eq!(server.try_convert("x", "ada", "&value=1").status, 503);
        assert_eq!((sum(&server), sum(&restored(&server))), (paid, paid));
        assert!(
            server.log().contains("the disk is full"),
            "{}",
            server.log()
        );
        server.restart();
    }

    disk.end(Fault::Full);
    assert_eq!(statuses(&server), [200, 200]);
    server.convert("x", "ada", "&value=1");
    server.kill();
    disk.cut_power();
    assert_eq!(sum(&disk.serve(&[])), paid + 1.0);
}

#[test]
fn an_import_that_fills_the_disk_does_not_prevent_a_backup() {
    let disk = new_disk();
    let server = disk.serve(&[]);
    let columns = "chunk=all&client=user&alternative=arm&kpi=spend&control=a";
    server
        .upload("x", columns, "user,arm,spend\nada,a,1\nbo,b,2\n")
        .ok();
    disk.begin(Fault::Full);
    let rows: String = (0..20_000)
        .map(|client| format!("client-{client},a,1\n"))
        .collect();
    assert_eq!(
        server
            .upload("x", columns, &format!("user,arm,spend\n{rows}"))
            .status,
        503
    );

    assert_eq!(totals(&restored(&server).report("x", ""), "spend").sum, 3.0);
}

#[test]
fn a_write_whose_sync_fails_is_refused_and_does_not_count() {
    let disk = new_disk();
    let mut server = disk.serve(&[]);
    server.participate("x", "ada", "");
    server.convert("x", "ada", "&value=1");
    disk.begin(Fault::Failing);
    assert_eq!(server.try_convert("x", "ada", "&value=10").status, 503);
    assert_eq!(statuses(&server), [503, 503]);

    disk.end(Fault::Failing);
    server.convert("x", "ada", "&value=100");
    assert_eq!(sum(&server), 101.0);
    server.kill();
    disk.cut_power();
    assert_eq!(sum(&disk.serve(&[])), 101.0);
}

/// The disk stays stalled until all have been answered, so a thread that waited for it would hang.
#[test]
fn a_stalled_disk_gives_503_at_the_timeout() {
    let disk = new_disk();
    let server = disk.serve(&["--store-timeout-ms", "200", "--workers", "1"]);
    let participate = |client: &str| {
        let path =
            format!("/participate?experiment=x&alternatives=a&alternatives=b&client_id={client}");
        server.tracking.get(&path).status
    };
    eventually("Ada is in", || participate("ada") == 200);
    disk.begin(Fault::Stalled);
    assert_eq!(["bo", "cy", "dee"].map(participate), [503; 3]);
    assert_eq!(statuses(&server), [503, 503]);
    assert_eq!(server.report("x", "")["participants"], 1);

    disk.end(Fault::Stalled);
    eventually("the server is well", || {
        statuses(&server) == [200, 200] && participate("eve") == 200
    });
}

#[test]
fn writes_stop_while_tables_cannot_be_written_so_that_memory_is_bounded() {
    let disk = new_disk();
    let mut server = disk.serve(&[]);
    server.participate("big", "ada", "");
    server.participate("x", "ada", "");
    disk.begin(Fault::TablesFull);
    edit_until_refused(&server);
    assert_eq!(statuses(&server), [503, 503]);
    assert!(
        size(&disk.store.location) < 50 << 20,
        "more than three logs' worth waits in memory"
    );

    disk.end(Fault::TablesFull);
    eventually("the server is well", || statuses(&server) == [200, 200]);
    server.convert("x", "ada", "&value=1");
    server.kill();
    disk.cut_power();
    assert_eq!(sum(&disk.serve(&[])), 1.0);
    run_on(&disk.store, &["verify"]).ok();
}

#[test]
fn writes_resume_once_there_are_file_descriptors_again() {
    let mut server = Server::start(Backend::Embedded);
    let limit = |files: &str| {
        let arguments = [
            format!("--nofile={files}:"),
            format!("--pid={}", server.pid()),
        ];
        assert!(
            Command::new("prlimit")
                .args(arguments)
                .status()
                .unwrap()
                .success()
        );
    };
    server.participate("big", "ada", "");
    server.participate("x", "ada", "");
    // The connection that this opens is kept, and used while no other can be accepted.
    assert_eq!(server.dashboard.get("/_status").status, 200);
    limit("3");
    edit_until_refused(&server);

    limit("1024");
    eventually("the server is well", || statuses(&server) == [200, 200]);
    server.convert("x", "ada", "&value=1");
    server.restart();
    assert_eq!(sum(&server), 1.0);
}
